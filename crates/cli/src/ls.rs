//! `accelkit ls`.

use accelkit_device::{Inventory, Scope, Settings};
use accelkit_health::Symptoms;
use accelkit_model::DeviceId;
use accelkit_report::{documents, listing, topology};
use clap::Args;

use crate::choice::Choice;
use crate::ending::{Ending, Failure};
use crate::terminal;

#[derive(Debug, Args)]
pub struct Flags {
    /// Add hidden and inaccessible devices, and OpenCL devices that are not GPUs
    #[arg(short, long, conflicts_with = "devices")]
    all: bool,

    /// Show each device's specifications and every reading
    #[arg(short, long)]
    wide: bool,

    /// Show how the GPUs, NUMA nodes and network cards are connected
    #[arg(short, long, conflicts_with = "wide")]
    topology: bool,

    #[command(flatten)]
    pub(super) devices: Choice,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(flags: &Flags, settings: &Settings) -> Result<Ending, Failure> {
    let (mut inventory, chosen) = if flags.all {
        let inventory = Inventory::discover(settings, Scope::Everything);
        let ids = inventory.devices.iter().map(|device| device.id).collect();
        (inventory, ids)
    } else {
        flags.devices.watched(settings)?
    };
    if flags.topology {
        return Ok(show_topology(&mut inventory, &chosen, flags.json));
    }
    inventory.read();
    let (devices, problems) = (inventory.pick(&chosen), inventory.findings());
    let (health, layout) =
        (Symptoms::default().observe(&devices, &inventory.devices), terminal::layout());
    if flags.json {
        return Ok(Ending::printing(&documents::devices(&devices, &problems, &health)));
    }
    let ending = Ending::printing(&if flags.wide {
        listing::wide(&devices, &health, layout)
    } else {
        listing::compact(&devices, &health, layout)
    });
    health.iter().for_each(terminal::tell_of);
    problems.iter().for_each(|finding| terminal::warn(&finding.problem));
    let left_out = inventory.devices.len() - devices.len();
    if left_out > 0 && !flags.devices.is_given() {
        terminal::say(&format!(
            "{left_out} more hidden or not accessible: see `accelkit ls --all`."
        ));
    } else if problems.is_empty() && !flags.devices.is_given() && !devices.iter().any(|it| it.gpu) {
        terminal::say("No GPU was found.");
    }
    Ok(ending)
}

fn show_topology(inventory: &mut Inventory, chosen: &[DeviceId], json: bool) -> Ending {
    let gpus: Vec<_> = inventory.pick(chosen).iter().filter(|it| it.gpu).map(|it| it.id).collect();
    let (found, problems) = (inventory.topology(), inventory.findings());
    if json {
        return Ending::printing(&topology::document(&found, &gpus, &problems));
    }
    let ending = Ending::printing(&topology::text(&found, &gpus, terminal::layout()));
    problems.iter().for_each(|finding| terminal::warn(&finding.problem));
    if gpus.is_empty() {
        terminal::say("There is no GPU to show: see `accelkit ls --all`.");
    }
    ending
}

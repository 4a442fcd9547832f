//! `accelkit top`.

mod overlays;
mod owners;
mod screen;
mod view;

use std::io::{self, IsTerminal};
use std::time::Duration;

use accelkit_device::Settings;
use accelkit_health::Sampler;
use accelkit_model::ranges::{interval, positive_count};
use accelkit_model::{Code, Logged, Problem, io_cause};
use accelkit_os::{Interruptible, Signals};
use accelkit_report::listing;
use clap::Args;
use owners::Owners;
use ratatui::crossterm::event::{self, KeyCode, KeyModifiers};
use view::View;

use crate::choice::Choice;
use crate::ending::{Ending, Failure};
use crate::terminal;
use crate::watch::{ReportedFindings, TICK, watch};

#[derive(Debug, Args)]
pub struct Flags {
    #[command(flatten)]
    pub(super) devices: Choice,

    /// Time between samples
    #[arg(long, value_name = "DURATION", value_parser = interval, default_value = "1s")]
    pub(super) interval: Duration,

    /// Stop after this many samples
    #[arg(long, value_name = "N", value_parser = positive_count)]
    pub(super) count: Option<u64>,
}

pub fn run(flags: &Flags, settings: &Settings) -> Result<Ending, Failure> {
    let (inventory, chosen) = flags.devices.watched(settings)?;
    let sampler = Sampler::start(inventory, chosen, flags.interval);
    let signals = Signals::install().unwrap_or_default();
    if !(io::stdout().is_terminal() && io::stdin().is_terminal()) || terminal::is_dumb() {
        let mut reported = ReportedFindings::default();
        return Ok(watch(&sampler, &signals, flags.count, |sample| {
            reported.warn_of_new(sample);
            let table = listing::compact(&sample.devices, &sample.health, terminal::layout());
            let text = format!("{:.0}\n{table}\n", sample.time);
            terminal::deliver(&mut Interruptible(io::stdout()), "standard output", &text)
        }));
    }
    let ended = live(flags, &sampler, &signals, Owners::new(settings.root.clone()));
    ratatui::try_restore().logged();
    let broken = |error: io::Error| {
        Problem::new(
            Code::NoTerminal,
            format!("the terminal failed: {}", io_cause(&error)),
            "Pipe the output, to get lines.",
        )
    };
    Ok(Ending {
        interruption: signals.interruption(),
        undelivered: ended.err().map(broken),
        ..Ending::default()
    })
}

fn live(flags: &Flags, sampler: &Sampler, signals: &Signals, owners: Owners) -> io::Result<()> {
    let mut display = ratatui::try_init()?;
    let (mut view, mut changed) = (View::new(console::colors_enabled(), owners), true);
    while signals.interruption().is_none() {
        if let Some(sample) = sampler.next_within(Duration::ZERO) {
            if flags.count == Some(view.samples) {
                break;
            }
            view.absorb(sample);
            changed = true;
        }
        if std::mem::take(&mut changed) | view.owners.take_answers() {
            display.draw(|frame| {
                screen::draw(frame, &mut view);
                overlays::draw(frame, &mut view);
            })?;
        }
        // crossterm would read a terminal that has gone for ever, so it is asked only after this.
        if !accelkit_os::poll::wait_for_terminal(TICK.min(flags.interval)) {
            break;
        }
        while event::poll(Duration::ZERO)? {
            changed = true;
            // Windows tells of a key's release too.
            if let Some(key) = event::read()?.as_key_press_event() {
                let is_ctrl_c =
                    key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL;
                if is_ctrl_c || !view.press(key.code) {
                    return Ok(());
                }
            }
        }
    }
    Ok(())
}

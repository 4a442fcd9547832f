//! `accelkit env`.

use accelkit_device::{Inventory, Settings};
use accelkit_os::HAS_POWERSHELL;
use accelkit_report::documents;
use clap::{Args, ValueEnum};

use crate::choice::answered;
use crate::ending::{Ending, Failure};

#[derive(Debug, Args)]
#[command(
    after_long_help = "Example:\n  eval \"$(accelkit env nvidia:1)\"\n  accelkit env nvidia:1 --shell powershell | Invoke-Expression"
)]
pub struct Flags {
    /// One device, in any of its spellings, or ask for a picker
    device: String,

    /// Print JSON, not lines for a shell
    #[arg(long)]
    json: bool,

    /// Whose lines to print
    #[arg(long, conflicts_with = "json", ignore_case = true, default_value = if HAS_POWERSHELL { "powershell" } else { "posix" })]
    shell: Shell,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Shell {
    Posix,
    Powershell,
}

impl Shell {
    fn unset(self, name: &str) -> String {
        match self {
            Self::Posix => format!("unset {name}\n"),
            Self::Powershell => format!("$env:{name} = $null\n"),
        }
    }

    /// A UUID comes from a driver, and must stay text when the shell reads it.
    fn set(self, name: &str, value: &str) -> String {
        let is_plain = value.chars().all(|c| c.is_ascii_alphanumeric() || "-_:.,/".contains(c));
        match self {
            Self::Posix if is_plain => format!("export {name}={value}\n"),
            Self::Posix => format!("export {name}='{}'\n", value.replace('\'', r"'\''")),
            // It takes curved quotes for straight ones.
            Self::Powershell => {
                let quotes = ['\'', '\u{2018}', '\u{2019}', '\u{201a}', '\u{201b}'];
                let doubled = |it| std::iter::repeat_n(it, 1 + usize::from(quotes.contains(&it)));
                format!("$env:{name} = '{}'\n", String::from_iter(value.chars().flat_map(doubled)))
            }
        }
    }
}

pub fn run(flags: &Flags, settings: &Settings) -> Result<Ending, Failure> {
    let (device, pin) = Inventory::pin_named(settings, &answered(&flags.device, false, settings)?)?;
    Ok(Ending::printing(&if flags.json {
        documents::env(device, &pin)
    } else {
        let unset = pin.unset.iter().map(|name| flags.shell.unset(name));
        unset.chain(pin.set.iter().map(|(name, value)| flags.shell.set(name, value))).collect()
    }))
}

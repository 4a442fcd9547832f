//! The `accelkit` command: arguments in, presentation out. The binary and the Python package both
//! hold it.

mod arguments;
mod bench;
mod burn;
mod check;
mod child;
mod choice;
mod compare;
mod doctor;
mod ending;
mod env;
mod fleet;
mod foreground;
mod log;
mod ls;
mod manual;
mod monitor;
mod presentation;
mod profile;
mod report;
mod run;
mod saved_run;
mod selftest;
mod terminal;
mod top;
mod torch_index;
mod venvs;
mod watch;

use std::ffi::OsString;

use accelkit_device::Settings;
use accelkit_os::Launcher;
pub use arguments::CHILD;
use arguments::{Arguments, Command};
pub use choice::pick_devices;
use clap::Parser;
use ending::{Ending, Failure};

/// Runs a command line, whose first word is the program's name, and returns the exit status.
pub fn main(launcher: Launcher, mut words: Vec<OsString>) -> u8 {
    terminal::choose_colours();
    // A flag that cannot be parsed must still be answered in JSON, so this is looked for by hand.
    let command = (1..words.len()).find(|at| !words[*at].as_encoded_bytes().starts_with(b"-"));
    let run_at = command.filter(|at| words[*at] == "run");
    if let Some(at) = run_at {
        match run::flags_from_variables() {
            Ok(flags) => drop(words.splice(at + 1..at + 1, flags)),
            Err(problem) => return ending::conclude(Err(problem.into()), false),
        }
    }
    // These two have neither flag, and their commands may.
    let has_command = command.is_some_and(|at| words[at] == "run" || words[at] == "profile");
    let has = |flag| {
        !has_command && words.iter().take_while(|word| *word != "--").any(|word| word == flag)
    };
    let (json, nagios) = (has("--json"), has("--nagios"));
    let ended = Arguments::try_parse_from(words).map(|arguments| dispatch(arguments, launcher));
    let has_no_result = !matches!(ended, Ok(Ok(_)));
    let status = match ended {
        Ok(ended) => ending::conclude(ended, json),
        Err(error) => ending::usage(&error, json),
    };
    if nagios && has_no_result && status != 0 { ending::NAGIOS_UNKNOWN } else { status }
}

/// The body of a child that a launcher started. It returns only if none did.
pub fn serve(role: &str) -> u8 {
    ending::conclude(child::serve(role), false)
}

fn dispatch(arguments: Arguments, launcher: Launcher) -> Result<Ending, Failure> {
    let Arguments { command, verbose } = arguments;
    if !matches!(command, Command::Child { .. }) {
        log::start(verbose)?;
    }
    let settings = || Settings::from_environment(launcher);
    match command {
        Command::Ls(flags) => ls::run(&flags, &settings()?),
        Command::Top(flags) => top::run(&flags, &settings()?),
        Command::Monitor(flags) => monitor::run(&flags, &settings()?),
        Command::Doctor(flags) => Ok(doctor::run(&flags, &settings()?)),
        Command::Check(flags) => check::run(*flags, settings()),
        Command::Env(flags) => env::run(&flags, &settings()?),
        Command::TorchIndex(flags) => torch_index::run(&flags, &settings()?),
        Command::Burn(flags) => burn::run(&flags, settings()?),
        Command::Bench(flags) => bench::run(&flags, settings()?),
        Command::Selftest(flags) => selftest::run(&flags, settings()?),
        Command::Profile(flags) => profile::run(&flags, &settings()?),
        Command::Report(flags) => report::run(&flags),
        Command::Compare(flags) => compare::run(&flags),
        Command::Fleet(flags) => fleet::run(&flags),
        Command::Run(flags) => match flags.completions() {
            Some(shell) => manual::completions(shell),
            None => run::run(&flags, &settings()?),
        },
        Command::Venvs(flags) => venvs::run(&flags),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man { folder } => manual::man(folder.as_deref()),
        Command::Child { role } => child::serve(&role),
    }
}

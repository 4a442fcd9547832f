//! The variables from which torchrun takes its flags, such as `PET_NNODES`.

use std::ffi::OsString;

use accelkit_model::{Code, Problem};
use clap::{Arg, Args, Command};

use super::flags::Flags;

/// Our own flags, and one that would keep every job from running.
const WITHOUT_VARIABLE: [&str; 6] =
    ["devices", "visibility", "processes", "grace", "warning-grace", "print-completion"];
/// A `PET_` variable overrules these.
const OLDER_NAMES: [(&str, &str); 2] = [
    ("shutdown-timeout", "TORCH_ELASTIC_SHUTDOWN_TIMEOUT"),
    ("log-line-prefix-template", "TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE"),
];

/// The flags that the environment sets. They go before the user's, which then overrule them.
pub fn flags_from_variables() -> Result<Vec<OsString>, Problem> {
    let command = Flags::augment_args(Command::new("run"));
    let mut words = Vec::new();
    for arg in command.get_arguments() {
        let longs = arg.get_long_and_visible_aliases().into_iter().flatten();
        for long in longs.filter(|long| !WITHOUT_VARIABLE.contains(long)) {
            let older = OLDER_NAMES.iter().filter(|it| it.0 == long).map(|it| it.1.to_owned());
            for name in older.chain([format!("PET_{}", long.replace('-', "_").to_uppercase())]) {
                words.extend(flag_from(&name, (arg, long), &command)?);
            }
        }
    }
    Ok(words)
}

fn flag_from(
    name: &str,
    (arg, long): (&Arg, &str),
    command: &Command,
) -> Result<Option<OsString>, Problem> {
    let Some(value) = std::env::var_os(name).filter(|it| !it.is_empty()) else { return Ok(None) };
    let refuse = |remedy| Problem::new(Code::BadSetting, format!("{name} is {value:?}"), remedy);
    if !arg.get_action().takes_values() {
        let number = value.to_str().and_then(|it| it.trim().parse::<i64>().ok());
        let number = number.ok_or_else(|| refuse("Unset it, or make it 0 or 1.".to_owned()))?;
        return Ok((number != 0).then(|| format!("--{long}").into()));
    }
    let mut word = OsString::from(format!("--{long}="));
    word.push(&value);
    match command.clone().try_get_matches_from(["run".into(), word.clone(), "true".into()]) {
        Ok(_) => Ok(Some(word)),
        Err(_) => Err(refuse(format!("Unset it, or give it a value that --{long} takes."))),
    }
}

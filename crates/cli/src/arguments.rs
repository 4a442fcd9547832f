//! The commands. Help, completions and the man pages are all made from these definitions.

use std::path::PathBuf;

use clap::{ArgAction, Parser, Subcommand};

use crate::{
    bench, burn, check, compare, doctor, env, fleet, ls, monitor, profile, report, run, selftest,
    top, torch_index, venvs,
};

/// The hidden command under which we start our own probes and workers.
pub const CHILD: &str = "__child";

const EXIT_STATUS: &str = "\
Exit status:
  0         Done; for a verdict, pass
  1         Fail: a wrong result, or a crashed, hung, lost, unhealthy, slow or missing device
  2         The request is wrong: a bad flag, no such device, too little memory
  3         Inconclusive: nothing failed, but something was not tested
  130, 143  Interrupted by SIGINT or SIGTERM with nothing failed";

/// Find, prove and use a machine's accelerators
#[derive(Debug, Parser)]
#[command(name = "accelkit", version, after_long_help = EXIT_STATUS, max_term_width = 100)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,

    /// Log what is tried and what fails, on standard error. Twice logs more
    #[arg(short, long, global = true, action = ArgAction::Count, display_order = 100)]
    pub verbose: u8,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List the devices, with their readings and processes
    Ls(ls::Flags),
    /// Watch the devices live
    Top(top::Flags),
    /// Record readings, serve them to Prometheus, or measure a command's peak memory
    Monitor(monitor::Flags),
    /// Find out why a GPU is not used, or should not be
    Doctor(doctor::Flags),
    /// Check that a node is healthy and as specified, for a scheduler or a monitor
    #[command(after_long_help = check::EXIT_STATUS, args_override_self = true)]
    Check(Box<check::Flags>),
    /// Print the variables that pin a process to one device
    Env(env::Flags),
    /// Print the PyTorch wheel index that suits the visible devices
    TorchIndex(torch_index::Flags),
    /// Run GEMMs at full speed on every device, and check every one
    #[command(after_long_help = EXIT_STATUS, allow_negative_numbers = true, args_override_self = true)]
    Burn(Box<burn::Flags>),
    /// Measure GEMMs, bandwidth and latency on each device in turn, and check every result
    #[command(after_long_help = EXIT_STATUS, args_override_self = true)]
    Bench(Box<bench::Flags>),
    /// Try accelkit's own paths on this machine's devices, and write a report to send back
    #[command(after_long_help = selftest::EXIT_STATUS, args_override_self = true)]
    Selftest(Box<selftest::Flags>),
    /// Run a program, and show how long each of its kernels and copies took
    #[command(after_long_help = profile::EXIT_STATUS, args_override_self = true)]
    Profile(Box<profile::Flags>),
    /// Show a saved result again, as text, Markdown or a page with its charts
    #[command(after_long_help = report::EXIT_STATUS, args_override_self = true)]
    Report(Box<report::Flags>),
    /// Show two sets of results or two profiles side by side, and fail on a regression
    #[command(after_long_help = compare::EXIT_STATUS, args_override_self = true)]
    Compare(Box<compare::Flags>),
    /// Name the suspect hosts and devices among the result files of a cluster
    #[command(after_long_help = fleet::EXIT_STATUS, args_override_self = true)]
    Fleet(Box<fleet::Flags>),
    /// Start a command once for each device, with torchrun's variables
    #[command(after_long_help = run::EXIT_STATUS)]
    Run(Box<run::Flags>),
    /// List or clean the Python environments that were built for workers
    Venvs(venvs::Flags),
    /// Print a completion script for a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Print the manual page, or write one for each command into a folder
    Man {
        /// Such as /usr/local/share/man/man1
        folder: Option<PathBuf>,
    },
    #[command(name = CHILD, hide = true)]
    Child { role: String },
}

//! The flags of `run`: ours, and all of torchrun's in both its spellings.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use accelkit_model::parse_duration;
use accelkit_model::ranges::whole_number;
use accelkit_os::JobSignal;
use accelkit_worker::launch::StreamChoice;
use accelkit_worker::{NumaBinding, Visibility, process_count};
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::{ArgAction, Args, ValueHint, value_parser};
use clap_complete::Shell;

use crate::choice::Choice;

pub const EXIT_STATUS: &str = "\
Exit status:
  That of the first rank to fail in the last attempt, or 128 and its signal. Where no rank failed, 1
  means a failed rendezvous, 2 a bad request, 3 that a GPU cannot be used, and 126 or 127 that the
  command cannot be run.

Each of torchrun's flags may also be spelt with underscores, or be set as a variable such as
PET_MAX_RESTARTS.";

#[derive(Debug, Args)]
#[command(infer_long_args = true, args_override_self = true)]
pub struct Flags {
    #[command(flatten)]
    pub(super) devices: Choice,

    /// Processes on this node, which take the devices in turn: a number, gpu, xpu, cpu for one on each
    /// core, or auto [default: one for each device]
    #[arg(short = 'n', long, visible_alias = "nproc-per-node", alias = "nproc_per_node", value_name = "N", value_parser = processes)]
    pub(super) processes: Option<Processes>,

    /// What a process sees: its own device alone, or all the chosen devices of its vendor
    #[arg(long, default_value = "group", ignore_case = true, value_parser = visibility())]
    pub(super) visibility: Visibility,

    /// Show each process its own device alone, and give it LOCAL_RANK 0
    #[arg(long, alias = "virtual_local_rank")]
    pub(super) virtual_local_rank: bool,

    /// Which of the processors near its device a process gets [default: node]
    #[arg(long, alias = "numa_binding", value_name = "MODE", value_parser = numa_binding())]
    pub(super) numa_binding: Option<NumaBinding>,

    /// The ranks' ROLE_NAME
    #[arg(long, default_value = "default")]
    pub(super) role: String,

    /// The command is a Python module
    #[arg(short, long, conflicts_with = "no_python")]
    pub(super) module: bool,

    /// The command is a program, whatever its name
    #[arg(long, alias = "no_python")]
    pub(super) no_python: bool,

    /// The command is a script for runpy.run_path
    #[arg(long, alias = "run_path")]
    pub(super) run_path: bool,

    /// Every process is a fresh one, as with spawn
    #[arg(long, alias = "start_method", value_name = "METHOD", default_value = "spawn", value_parser = ["spawn", "fork", "forkserver"])]
    pub(super) start_method: String,

    /// Print accelkit's completion script
    #[arg(long, alias = "print_completion", value_name = "SHELL")]
    pub(super) print_completion: Option<Shell>,

    /// The command, such as train.py or python train.py
    #[arg(required_unless_present = "print_completion", trailing_var_arg = true, value_name = "CMD", value_hint = ValueHint::CommandWithArguments)]
    pub(super) command: Vec<OsString>,

    #[command(flatten, next_help_heading = "Failures and signals")]
    pub(super) endings: EndingFlags,

    #[command(flatten, next_help_heading = "Nodes")]
    pub(super) nodes: NodeFlags,

    #[command(flatten, next_help_heading = "Logs")]
    pub(super) logs: LogFlags,
}

#[derive(Debug, Args)]
pub(super) struct EndingFlags {
    /// How often the ranks start again after a failure, if their devices pass a check
    #[arg(long, alias = "max_restarts", value_name = "N", default_value_t = 0)]
    pub max_restarts: u32,

    /// How long ranks get to end before they are killed [default: 5s after a failure, 30s after a
    /// signal]
    #[arg(long, visible_alias = "shutdown-timeout", alias = "shutdown_timeout", value_name = "DURATION", value_parser = duration_or_zero)]
    pub grace: Option<Duration>,

    /// For so long after a signal such as SIGUSR1, a rank's failure neither stops nor restarts the others
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration_or_zero)]
    pub warning_grace: Duration,

    /// The signals that end the job, as SIGTERM, SIGINT and SIGHUP always do. Others are only passed on
    #[arg(long, alias = "signals_to_handle", value_name = "LIST", default_value = "SIGQUIT", value_delimiter = ',', action = ArgAction::Set)]
    pub signals_to_handle: Vec<JobSignal>,
}

#[derive(Debug, Args)]
pub(super) struct NodeFlags {
    /// Nodes in the job, or MIN:MAX [default: those of the Slurm step, or 1]
    #[arg(long, value_name = "N", value_parser = node_range)]
    pub nnodes: Option<NodeRange>,

    /// This node by itself, whatever job runs around it
    #[arg(long)]
    pub standalone: bool,

    /// This node's place among them, from 0 [default: Slurm's]
    #[arg(long, alias = "node_rank", value_name = "N")]
    pub node_rank: Option<u32>,

    /// The address of node 0 [default: MASTER_ADDR, or Slurm's first node]
    #[arg(long, alias = "master_addr", value_name = "HOST", value_parser = NonEmptyStringValueParser::new())]
    pub master_addr: Option<String>,

    /// The port on which node 0 listens [default: a free one; on several nodes MASTER_PORT, one
    /// made from Slurm's job, or 29500]
    #[arg(long, alias = "master_port", value_name = "PORT", value_parser = value_parser!(u16).range(1..))]
    pub master_port: Option<u16>,

    /// static, or one of torch's, such as c10d [default: static; c10d for a range of nodes]
    #[arg(long, alias = "rdzv_backend", value_name = "NAME")]
    pub rdzv_backend: Option<String>,

    /// Where the nodes meet [default: node 0]
    #[arg(long, alias = "rdzv_endpoint", value_name = "HOST:PORT")]
    pub rdzv_endpoint: Option<String>,

    /// The job's name, the same on every node
    #[arg(long, alias = "rdzv_id", value_name = "ID")]
    pub rdzv_id: Option<String>,

    /// Settings for the rendezvous, such as join_timeout=60
    #[arg(long, alias = "rdzv_conf", value_name = "KEY=VALUE,...", value_parser = settings)]
    pub rdzv_conf: Option<BTreeMap<String, String>>,

    /// The address at which other nodes reach this one [default: its name]
    #[arg(long, alias = "local_addr", value_name = "HOST", value_parser = NonEmptyStringValueParser::new())]
    pub local_addr: Option<String>,

    /// How often a rendezvous looks for new nodes. A rank's end is always seen at once
    #[arg(long, alias = "monitor_interval", value_name = "DURATION", default_value = "0.1", value_parser = parse_duration)]
    pub monitor_interval: Duration,

    /// How long a node of a rendezvous waits for the others to finish [default: 5m]
    #[arg(long, alias = "exit_barrier_timeout", value_name = "DURATION", value_parser = duration_or_zero)]
    pub exit_barrier_timeout: Option<Duration>,

    /// torch's handler for the events of a rendezvous, such as console
    #[arg(long, alias = "event_log_handler", value_name = "NAME", default_value = "null")]
    pub event_log_handler: String,
}

#[derive(Debug, Args)]
pub(super) struct LogFlags {
    /// Where a folder is made for the run's logs [default: a temporary one]
    #[arg(long, alias = "log_dir", value_name = "FOLDER", value_hint = ValueHint::DirPath)]
    pub log_dir: Option<PathBuf>,

    /// Streams to save and not show: 1 for stdout, 2 for stderr, 3 for both, or by local rank, as in 0:1,1:3
    #[arg(short, long, value_name = "STREAMS", default_value = "0")]
    pub redirects: StreamChoice,

    /// Streams to save and show too
    #[arg(short, long, value_name = "STREAMS", default_value = "0")]
    pub tee: StreamChoice,

    /// Show the output of these local ranks alone
    #[arg(long, alias = "local_ranks_filter", value_name = "LIST", value_parser = local_ranks)]
    pub local_ranks_filter: Option<List<usize>>,

    /// What each line starts with. It may have ${rank}, ${local_rank}, ${role_name} and ${hostname}
    #[arg(long, alias = "log_line_prefix_template", value_name = "TEXT")]
    pub log_line_prefix_template: Option<String>,

    /// Copy the lines shown that have any of these texts to filtered_stdout.log. Two commas are a comma
    #[arg(long, alias = "duplicate_stdout_filters", value_name = "LIST", value_parser = filters)]
    pub duplicate_stdout_filters: Option<List<String>>,

    /// The same for filtered_stderr.log
    #[arg(long, alias = "duplicate_stderr_filters", value_name = "LIST", value_parser = filters)]
    pub duplicate_stderr_filters: Option<List<String>>,

    /// Only default: torchrun's plugins for logs are not loaded
    #[arg(long, alias = "logs_specs", value_name = "NAME", default_value = "default")]
    pub logs_specs: String,
}

/// One value, which clap would take for several if it were written `Vec`.
type List<T> = Vec<T>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Processes {
    Count(usize),
    Gpus,
    IntelGpus,
    Cores,
    /// The GPUs, or else the cores.
    Auto,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct NodeRange {
    pub min: u32,
    pub max: u32,
}

fn processes(text: &str) -> Result<Processes, String> {
    match text {
        "gpu" => Ok(Processes::Gpus),
        "xpu" => Ok(Processes::IntelGpus),
        "cpu" => Ok(Processes::Cores),
        "auto" => Ok(Processes::Auto),
        _ => process_count(text)
            .map(Processes::Count)
            .map_err(|advice| format!("{advice}, or gpu, xpu, cpu or auto")),
    }
}

fn node_range(text: &str) -> Result<NodeRange, &'static str> {
    let (min, max) = text.split_once(':').unwrap_or((text, text));
    match [min, max].map(|it| whole_number(it, 1..=u32::MAX.into())) {
        [Ok(min), Ok(max)] if min <= max => Ok(NodeRange { min: min as u32, max: max as u32 }),
        _ => Err("write a number from 1, or a range such as 2:4"),
    }
}

pub(super) fn duration_or_zero(text: &str) -> Result<Duration, String> {
    match text.trim().trim_end_matches('s').parse() {
        Ok(0.0) => Ok(Duration::ZERO),
        _ => parse_duration(text),
    }
}

fn settings(text: &str) -> Result<BTreeMap<String, String>, &'static str> {
    let pair = |text: &str| {
        let (key, value) = text.split_once('=')?;
        Some((key.trim().to_owned(), value.trim().to_owned()))
            .filter(|(key, value)| !key.is_empty() && !value.is_empty())
    };
    let pairs = text.split(',').filter(|it| !it.trim().is_empty()).map(pair);
    pairs.collect::<Option<_>>().ok_or("write pairs such as join_timeout=60,last_call_timeout=5")
}

fn local_ranks(text: &str) -> Result<Vec<usize>, &'static str> {
    let ranks = text.split(',').map(str::trim).filter(|it| !it.is_empty()).map(str::parse);
    ranks.collect::<Result<_, _>>().map_err(|_| "write local ranks, such as 0,1")
}

fn filters(text: &str) -> Result<Vec<String>, &'static str> {
    // No argument can hold a NUL.
    let escaped = text.replace(",,", "\0");
    Ok(escaped.split(',').filter(|it| !it.is_empty()).map(|it| it.replace('\0', ",")).collect())
}

fn visibility() -> impl TypedValueParser<Value = Visibility> {
    let named = |name: String| {
        if name.eq_ignore_ascii_case("own") { Visibility::Own } else { Visibility::Group }
    };
    PossibleValuesParser::new(["own", "group"]).map(named)
}

fn numa_binding() -> impl TypedValueParser<Value = NumaBinding> {
    let named = |name: String| match name.as_str() {
        "socket" => NumaBinding::Socket,
        "exclusive" => NumaBinding::Exclusive,
        "core-complex" => NumaBinding::CoreComplex,
        _ => NumaBinding::Node,
    };
    PossibleValuesParser::new(["node", "socket", "exclusive", "core-complex"]).map(named)
}

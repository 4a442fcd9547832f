//! `accelkit run`.

mod flags;
mod nodes;
mod variables;

use std::time::Duration;

use accelkit_device::{Inventory, Settings};
use accelkit_model::{Code, Device, Problem, Vendor};
use accelkit_os::{Signals, hold_job_signals};
use accelkit_worker::launch::{
    Entrypoint, Grace, Interpretation, Launch, LogRequest, Report, launch,
};
use accelkit_worker::{Cluster, Rank, Visibility, choose, place};
use accelkit_workload::RestartCheck;
pub use flags::{EXIT_STATUS, Flags};
use flags::{LogFlags, Processes};
use nodes::{Nodes, unused};
pub use variables::flags_from_variables;

use crate::ending::{Ending, Failure, report_problem};
use crate::terminal;

const GRACE_AFTER_FAILURE: Duration = Duration::from_secs(5);
/// torchrun's, and the time that Slurm and Kubernetes leave between SIGTERM and SIGKILL.
const GRACE_AFTER_SIGNAL: Duration = Duration::from_secs(30);

impl Flags {
    /// The shell whose completions are asked for, in place of a job.
    pub fn completions(&self) -> Option<clap_complete::Shell> {
        self.print_completion
    }

    fn interpretation(&self) -> Interpretation {
        match self {
            Self { run_path: true, .. } => Interpretation::RunPath,
            Self { module: true, .. } => Interpretation::Module,
            Self { no_python: true, .. } => Interpretation::Program,
            _ => Interpretation::Guess,
        }
    }

    fn unused(&self, logs: &LogRequest, ranks: usize) -> impl Iterator<Item = Problem> {
        let absent = logs.last_rank().filter(|last| *last >= ranks);
        let all = [
            (self.start_method != "spawn")
                .then(|| unused("--start-method", "every rank starts as a fresh process")),
            (self.logs.logs_specs != "default")
                .then(|| unused("--logs-specs", "torchrun's plugins for logs are not loaded")),
            (self.run_path && self.module).then(|| unused("--module", "of --run-path")),
            (self.run_path && self.no_python).then(|| unused("--no-python", "of --run-path")),
            absent.map(|rank| {
                let what = format!("local rank {rank} in the flags for logs");
                unused(&what, &format!("the last is {}", ranks - 1))
            }),
        ];
        all.into_iter().flatten()
    }
}

impl LogFlags {
    fn request(&self) -> LogRequest {
        LogRequest {
            folder: self.log_dir.clone(),
            redirects: self.redirects.clone(),
            tee: self.tee.clone(),
            shown_ranks: self.local_ranks_filter.clone().unwrap_or_default(),
            prefix_template: self.log_line_prefix_template.clone().filter(|it| !it.is_empty()),
            stdout_filters: self.duplicate_stdout_filters.clone().unwrap_or_default(),
            stderr_filters: self.duplicate_stderr_filters.clone().unwrap_or_default(),
        }
    }
}

pub fn run(flags: &Flags, settings: &Settings) -> Result<Ending, Failure> {
    hold_job_signals();
    let endings = &flags.endings;
    let Nodes { cluster, rendezvous, warnings } = flags.nodes.resolve(endings.max_restarts)?;
    let (devices, ranks) = place_ranks(flags, &cluster, settings)?;
    let logs = flags.logs.request();
    warnings.into_iter().chain(flags.unused(&logs, ranks.len())).for_each(|it| terminal::warn(&it));

    let job = Launch {
        entrypoint: &Entrypoint::new(&flags.command, flags.interpretation(), &settings.launcher),
        ranks: &ranks,
        cluster: &cluster,
        rendezvous: rendezvous.as_ref(),
        role: &flags.role,
        max_restarts: endings.max_restarts,
        logs: &logs,
        grace: Grace {
            failure: endings.grace.unwrap_or(GRACE_AFTER_FAILURE),
            signal: endings.grace.unwrap_or(GRACE_AFTER_SIGNAL),
            warning: endings.warning_grace,
        },
        ending_signals: &endings.signals_to_handle,
        report,
    };
    let mut check = RestartCheck::new(&devices, settings);
    let status = launch(&job, &mut check, &Signals::install().unwrap_or_default())?;
    Ok(Ending { passed_on: Some(status), ..Ending::default() })
}

fn report(report: Report<'_>) {
    match report {
        Report::Error(problem) => report_problem(problem),
        Report::Warning(problem) => terminal::warn(problem),
        Report::Note(line) => terminal::say(line),
    }
}

/// The devices that have a rank, and the ranks.
fn place_ranks(
    flags: &Flags,
    cluster: &Cluster,
    settings: &Settings,
) -> Result<(Vec<Device>, Vec<Rank>), Failure> {
    let list = flags.devices.list(settings)?;
    // Ranks on the CPU must not see the GPUs, so those are always looked for.
    let mut inventory = Inventory::discover_for(settings, &format!("{list},all"));
    inventory.read();
    let mut devices = choose(&inventory, &list)?.devices;
    let count = process_count(flags.processes, &mut devices)?;
    if list.is_empty() && !devices[0].gpu {
        terminal::say("No GPU was found, so the command runs on the CPU.");
    }
    let visibility = if flags.virtual_local_rank { Visibility::Own } else { flags.visibility };
    let (mut ranks, astray) =
        place(&inventory, (&devices, count), visibility, (cluster, &settings.root));
    if flags.virtual_local_rank {
        for rank in &mut ranks {
            rank.environment.set.insert("LOCAL_RANK".to_owned(), "0".to_owned());
        }
    }
    let unbound = flags.numa_binding.and_then(|it| it.apply(&mut ranks, &devices, &settings.root));
    astray.iter().filter(|_| !flags.virtual_local_rank).chain(&unbound).for_each(terminal::warn);
    devices.truncate(count);
    Ok((devices, ranks))
}

/// A kind of GPU also leaves the other devices out.
fn process_count(asked: Option<Processes>, devices: &mut Vec<Device>) -> Result<usize, Failure> {
    let (is_wanted, kind): (fn(&Device) -> bool, _) = match asked {
        Some(Processes::Count(count)) => return Ok(count),
        Some(Processes::Auto) if devices.iter().any(|it| it.gpu) => (|it| it.gpu, "GPU"),
        Some(Processes::Auto | Processes::Cores) => {
            return Ok(std::thread::available_parallelism().map_or(1, usize::from));
        }
        Some(Processes::Gpus) => (|it| it.gpu, "GPU"),
        Some(Processes::IntelGpus) => (|it| it.id.vendor == Vendor::Intel, "Intel GPU"),
        None => return Ok(devices.len()),
    };
    devices.retain(is_wanted);
    if devices.is_empty() {
        let message = format!("--nproc-per-node asks for a rank on each {kind}, and there is none");
        let remedy = "Pass a number or auto. `accelkit doctor` says why a GPU is not found.";
        return Err(Failure::NothingTested(Problem::new(Code::NoGpu, message, remedy)));
    }
    Ok(devices.len())
}

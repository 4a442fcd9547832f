//! One profile of a user's program, from its start to its document.

use std::time::Instant;

use accelkit_device::{Inventory, Scope, Settings, started_runtimes};
use accelkit_model::{Code, Problem, Vendor, io_cause, plain};
use accelkit_os::{host_name, loader};
use accelkit_report::profile::Profile;
use accelkit_tracer::record::Api;
use jiff::Timestamp;

use crate::devices;
use crate::memory::MemoryWatch;
use crate::recording::Recording;

#[derive(Debug)]
pub struct Session {
    pub recording: Recording,
    memory: MemoryWatch,
    started: (Timestamp, Instant),
    /// Of this process, once it has left.
    seconds: Option<f64>,
    /// The runtimes that this process had loaded before it joined, and that take no tracer later.
    too_early: Vec<Api>,
}

/// What was profiled, and how it ended.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub subject: Option<String>,
    pub exit_status: Option<u8>,
    pub failure: Option<String>,
}

impl Session {
    pub fn start(settings: &Settings) -> Result<Self, Problem> {
        let inventory = Inventory::discover(settings, Scope::Gpus);
        let recording = Recording::new(&inventory.devices)?;
        let memory = MemoryWatch::start(inventory, &settings.root).map_err(|error| {
            let message = format!("a thread could not be started: {}", io_cause(&error));
            Problem::new(Code::CannotStart, message, "Raise `ulimit -u`.")
        })?;
        let started = (Timestamp::now(), Instant::now());
        Ok(Self { recording, memory, started, seconds: None, too_early: Vec::new() })
    }

    /// Traces this process too. Its environment must have the recording's variables, for the runtimes
    /// that start later.
    pub fn join(&mut self) {
        let (started, Recording { library, variables, .. }) = (started_runtimes(), &self.recording);
        let is_loader = |path: &std::path::PathBuf| {
            path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"libOpenCL"))
        };
        let may_be_traced = |vendor| variables.untraced.iter().all(|it| it.0 != vendor);
        let has_started = |vendor| started.contains(&vendor) && may_be_traced(vendor);
        self.too_early.extend(has_started(Vendor::Amd).then_some(Api::Rocprofiler));
        self.too_early.extend(loader::loaded_files().iter().any(is_loader).then_some(Api::Opencl));
        library.begin(self.recording.folder(), has_started(Vendor::Nvidia), variables.has_pti);
        self.started = (Timestamp::now(), Instant::now());
    }

    /// Waits for this process's work, and traces it no longer.
    pub fn leave(&mut self) {
        self.recording.library.end(self.recording.folder());
        self.seconds = Some(self.started.1.elapsed().as_secs_f64());
    }

    pub fn finish(self, outcome: Outcome) -> Result<Profile, Problem> {
        let seconds = self.seconds.unwrap_or_else(|| self.started.1.elapsed().as_secs_f64());
        let (mut inventory, peaks) = self.memory.finish();
        let (mut profile, own_tracers) = self.recording.read_with(&mut |api, told| {
            if api == Api::Opencl {
                inventory.ask_opencl();
            }
            devices::find(&inventory.devices, api, told).cloned()
        })?;
        for device in &mut profile.devices {
            let sampled = peaks.iter().find(|peak| peak.id.to_string() == device.id);
            let sampled =
                sampled.and_then(|peak| peak.peak_memory_bytes).filter(|&bytes| bytes > 0);
            device.peak_memory_bytes = device.peak_memory_bytes.max(sampled);
        }
        for api in self.too_early.into_iter().filter(|api| !own_tracers.contains(api)) {
            let remedy =
                "Begin a profile before the runtime's first use, or run under `accelkit profile`.";
            let (list, message) = match api {
                Api::Opencl => (
                    &mut profile.warnings,
                    "OpenCL is not traced, if it was used before the profile",
                ),
                _ => (
                    &mut profile.problems,
                    "HIP is not traced, since it had started before the profile",
                ),
            };
            list.push(Problem::new(Code::NoTracer, message, remedy));
        }
        let failure = outcome
            .failure
            .map(|it| Problem::new(Code::FailedRun, plain(&it), "What it did until then is kept."));
        profile.failures.extend(failure);
        (profile.subject, profile.exit_status) = (outcome.subject, outcome.exit_status);
        (profile.host, profile.seconds) = (Some(host_name()), Some(seconds));
        profile.started = Timestamp::from_millisecond(self.started.0.as_millisecond()).ok();
        profile.conclude();
        Ok(profile)
    }
}

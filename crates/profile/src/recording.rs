//! A folder that traced processes write to, and the profile that it becomes.

use std::collections::BTreeSet;
use std::path::Path;

use accelkit_model::{Code, Device, EnvChange, Problem, Vendor, counted, io_cause, plain};
use accelkit_report::profile::{Profile, Source};
use accelkit_tracer::record::{Api, DeviceIdentity, State};
use tempfile::TempDir;

use crate::devices;
use crate::library::Library;
use crate::spools::Spools;
use crate::variables::{Variables, remedy};

const ROOM: &str =
    "Set TMPDIR to a folder that has room, and whose name is plain text with no colon.";

#[derive(Debug)]
pub struct Recording {
    folder: TempDir,
    pub(crate) library: &'static Library,
    pub(crate) variables: Variables,
}

impl Recording {
    /// `devices` say which vendors' tracers are needed.
    pub fn new(devices: &[Device]) -> Result<Self, Problem> {
        let library = Library::get()?;
        let unusable = |cause: &str| {
            let message = format!("no records can be kept in {:?}: {cause}", std::env::temp_dir());
            Problem::new(Code::UnwritableOutput, message, ROOM)
        };
        let folder =
            TempDir::with_prefix("accelkit-profile-").map_err(|it| unusable(&io_cause(&it)))?;
        if folder.path().to_str().is_none_or(|name| name.contains(':')) {
            return Err(unusable("its name cannot stand in a list of paths"));
        }
        Ok(Self {
            variables: Variables::of(Some(folder.path()), &library.path, devices),
            library,
            folder,
        })
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// A process that starts with these is traced, and so are its descendants.
    pub fn environment(&self) -> EnvChange {
        EnvChange { set: self.variables.set.clone(), ..EnvChange::default() }
    }

    /// The profile is not concluded yet.
    pub fn read(&self, devices: &[Device]) -> Result<Profile, Problem> {
        let find = &mut |api, told: &_| devices::find(devices, api, told).cloned();
        self.read_with(find).map(|(profile, _)| profile)
    }

    /// Also returns the tracers that told of this very process.
    pub(crate) fn read_with(
        &self,
        find: &mut dyn FnMut(Api, &DeviceIdentity) -> Option<Device>,
    ) -> Result<(Profile, BTreeSet<Api>), Problem> {
        let naming = &mut |api, told: &DeviceIdentity| match find(api, told) {
            Some(device) => (device.id.to_string(), Some(device.name)),
            None => {
                (devices::label(api, told), Some(plain(&told.name)).filter(|it| !it.is_empty()))
            }
        };
        let spools = Spools::read_folder(self.folder(), naming).map_err(|error| {
            let message =
                format!("the records in {:?} cannot be read: {}", self.folder(), io_cause(&error));
            Problem::new(
                Code::UnreadableInput,
                message,
                "Do not remove them while the program runs.",
            )
        })?;
        let losses = losses(&spools);
        let mut profile = spools.trace.into_profile(Source::Accelkit, true);
        for (api, state, text) in spools.statuses {
            let runtime = ["CUDA", "HIP", "Level Zero", "OpenCL"][api as usize];
            let problem = |code, remedy| {
                Problem::new(code, plain(&format!("{runtime} is not traced: {text}")), remedy)
            };
            match state {
                State::Tracing | State::Flushed => profile.tracers.push(plain(&text)),
                State::Unavailable => profile.problems.push(problem(Code::NoTracer, remedy(api))),
                State::InUse => profile
                    .problems
                    .push(problem(Code::TracerInUse, "End the other profiler first.")),
            }
        }
        profile.problems.extend(losses);
        for (vendor, problem) in &self.variables.untraced {
            // Nothing tells whether the program used that vendor's runtime.
            let is_likely_used = profile.is_empty() || *vendor == Vendor::Nvidia;
            if is_likely_used { &mut profile.problems } else { &mut profile.warnings }
                .push(problem.clone());
        }
        Ok((profile, spools.own_tracers))
    }
}

fn losses(spools: &Spools) -> Vec<Problem> {
    const END_WELL: &str =
        "Have each process wait for its device and end by `exit`, with no other profiler on.";
    let lost = (spools.lost > 0).then(|| match spools.lost {
        1 => ("1 kernel or copy was launched, and has no record".to_owned(), END_WELL),
        count => (format!("{count} kernels or copies were launched, and have no record"), END_WELL),
    });
    let unwritten = (spools.unwritten > 0).then(|| {
        let message = format!("at least {} could not be kept", counted(spools.unwritten, "record"));
        (message, "Profile a shorter run, or set TMPDIR to a folder that has more room.")
    });
    let unflushed = spools
        .is_unflushed
        .then(|| ("a process ended before its last records were taken".to_owned(), END_WELL));
    let all = [lost, unwritten, unflushed].into_iter().flatten();
    all.map(|(message, remedy)| Problem::new(Code::DroppedRecords, message, remedy)).collect()
}

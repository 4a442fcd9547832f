//! Starts workers on devices, first to ask each GPU's runtime what it can do.

use accelkit_compute::{Capabilities, Size, Target};
use accelkit_device::{Inventory, Settings, pin_group, processors_of_node};
use accelkit_model::{Code, Device, EnvChange, Logged, Problem};
use accelkit_os::{Child, Silence, Stopwatch};

use super::crash::crash;
use super::job_error::cannot_start;
use super::protocol::{Assignment, LibraryTried, Order};
use crate::WORKER_ROLE;

/// How to start a worker on a device.
#[derive(Clone, Debug)]
pub(crate) struct Placement {
    pub target: Target,
    pub environment: EnvChange,
    /// Those next to the device, if they are known.
    pub processors: Vec<usize>,
}

impl Placement {
    pub(crate) fn of(
        device: &Device,
        threads: Option<usize>,
        inventory: &Inventory,
        settings: &Settings,
    ) -> Result<Self, Problem> {
        let target = Target::for_device(device, threads).map_err(|cause| {
            Problem::new(Code::BadSetting, cause, "Unset it, or name one of those.")
        })?;
        let processors =
            device.readings.numa_node.map(|node| processors_of_node(&settings.root, node));
        Ok(Self {
            environment: target.environment(inventory.pin(device)),
            target,
            processors: processors.unwrap_or_default(),
        })
    }

    /// For a worker that sees several devices, its own first.
    pub(crate) fn seeing(&self, devices: &[&Device], machine: &[Device]) -> Self {
        Self { environment: self.target.environment(pin_group(machine, devices)), ..self.clone() }
    }

    /// For the device as its survey found it.
    pub(crate) fn after(self, surveyed: &Result<Capabilities, Problem>) -> Self {
        let crash = surveyed.as_ref().ok().and_then(|found| found.library_crash.as_deref());
        crash.and_then(|cause| self.without_library(cause)).unwrap_or(self)
    }

    fn without_library(&self, cause: &str) -> Option<Self> {
        Some(self.with_target(self.target.without_library(cause)?))
    }

    pub(crate) fn with_target(&self, target: Target) -> Self {
        Self { target, ..self.clone() }
    }

    pub(crate) fn start(&self, order: Order, settings: &Settings) -> std::io::Result<Child> {
        let mut child = settings.launcher.spawn(WORKER_ROLE, &self.environment)?;
        // If this fails the worker has died, which is found like any other death.
        child
            .send(&Assignment {
                target: self.target.clone(),
                processors: self.processors.clone(),
                order,
            })
            .logged();
        Ok(child)
    }
}

type Survey = Result<Capabilities, Problem>;

/// Surveys devices side by side, each at its size. Some libraries abort on a GPU that they do not
/// know, so a device whose worker dies is surveyed again without its library.
pub(crate) fn capabilities_all(
    devices: &[(&Device, &Placement, Size)],
    settings: &Settings,
) -> Vec<Survey> {
    let first: Vec<_> = devices.iter().map(|&question| begin(question, settings)).collect();
    let mut waited = Stopwatch::start();
    let first: Vec<_> =
        first.into_iter().map(|begun| finish(begun, &mut waited, settings)).collect();
    let begin_again = |(ended, &(device, placement, size)): (_, &(_, &Placement, _))| match ended {
        Ok(survey) => (Begun::Known(Box::new(survey)), None),
        Err(Died(cause)) => match placement.without_library(&cause) {
            Some(plain) => (begin((device, &plain, size), settings), Some(cause)),
            None => (Begun::Known(Box::new(Err(cannot_start(&cause)))), None),
        },
    };
    let second: Vec<_> = first.into_iter().zip(devices).map(begin_again).collect();
    let mut waited = Stopwatch::start();
    let conclude = |(begun, library_crash)| match finish(begun, &mut waited, settings) {
        Ok(survey) => Ok(Capabilities { library_crash, ..survey? }),
        Err(Died(cause)) => Err(cannot_start(&cause)),
    };
    second.into_iter().map(conclude).collect()
}

enum Begun {
    Known(Box<Survey>),
    Asked(Box<Child>),
}

/// How a worker ended.
struct Died(String);

fn begin((device, placement, size): (&Device, &Placement, Size), settings: &Settings) -> Begun {
    let known = device.blocking_problem().map(Err);
    let known = known.or_else(|| placement.target.known_capabilities(size).map(Ok));
    Begun::Known(Box::new(match known {
        Some(survey) => survey,
        None => match placement.start(Order::Capabilities(size), settings) {
            Ok(child) => return Begun::Asked(Box::new(child)),
            Err(error) => Err(cannot_start(&error.to_string())),
        },
    }))
}

fn finish(begun: Begun, waited: &mut Stopwatch, settings: &Settings) -> Result<Survey, Died> {
    let mut child = match begun {
        Begun::Known(survey) => return Ok(*survey),
        Begun::Asked(child) => child,
    };
    let (timeout, signals) = (settings.start_timeout, &settings.signals);
    let answer = child.answer::<Survey>(waited, timeout, signals).and_then(|survey| {
        // A library that is only slow to try is left to the run, which allows it more time.
        match child.answer::<LibraryTried>(waited, timeout, signals) {
            Err(exited @ Silence::Exited(_)) => Err(exited),
            _ => Ok(survey),
        }
    });
    let cause = match answer {
        Ok(survey) => return Ok(survey),
        Err(Silence::Exited(exit)) => return Err(Died(crash(exit, &child.output()).message)),
        Err(Silence::Garbled(cause)) => cause,
        Err(Silence::Interrupted) => "it was interrupted".to_owned(),
        Err(Silence::Late) => {
            format!("its runtime did not answer within {} s", timeout.as_secs_f64())
        }
    };
    Ok(Err(cannot_start(&cause)))
}

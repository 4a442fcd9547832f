//! What discovery needs to know of its caller.

use std::time::Duration;

use accelkit_model::{Code, Problem, parse_duration};
use accelkit_os::{Launcher, Limit, Signals, has_free_descriptors};

use crate::Sysroot;
use crate::environment::Environment;

/// Each probe holds four, and needs six more while it starts.
const DESCRIPTORS_NEEDED: usize = 40;

#[derive(Clone, Debug)]
pub struct Settings {
    pub launcher: Launcher,
    pub root: Sysroot,
    /// How long a vendor's library may take to start and to open its devices.
    pub start_timeout: Duration,
    pub read_timeout: Duration,
    /// An interruption cuts every wait short.
    pub signals: Signals,
    pub(crate) environment: Environment,
}

impl Settings {
    pub fn with_signals(self, signals: Signals) -> Self {
        Self { signals, ..self }
    }

    pub fn from_environment(launcher: Launcher) -> Result<Self, Problem> {
        // Files that cannot be opened would make the machine look as if it had no GPU.
        if !has_free_descriptors(DESCRIPTORS_NEEDED) {
            let message = format!("fewer than {DESCRIPTORS_NEEDED} file descriptors are free");
            return Err(Problem::new(Code::ResourceLimit, message, Limit::OpenFiles.remedy()));
        }
        let environment = Environment::current();
        let timeout = |variable: &str, default_seconds| {
            let Some(text) = environment.get(variable).filter(|text| !text.is_empty()) else {
                return Ok(Duration::from_secs(default_seconds));
            };
            parse_duration(text).map_err(|advice| {
                let message = format!("{variable} is {text:?}");
                Problem::new(Code::BadSetting, message, format!("Unset it, or {advice}."))
            })
        };
        let root = Sysroot::from_environment();
        if !root.path().is_dir() {
            let message = format!("ACCELKIT_SYSROOT is {:?}, which is not a folder", root.path());
            return Err(Problem::new(
                Code::BadSetting,
                message,
                "Unset it, or name a captured machine.",
            ));
        }
        Ok(Self {
            launcher,
            root,
            start_timeout: timeout("ACCELKIT_START_TIMEOUT", 60)?,
            read_timeout: timeout("ACCELKIT_READ_TIMEOUT", 3)?,
            signals: Signals::default(),
            environment,
        })
    }
}

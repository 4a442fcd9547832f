//! All that differs between the makers of GPUs.

use accelkit_driver::Blas;
use accelkit_model::{Device, EnvChange, Finding, Problem, Vendor};

use crate::environment::change;
use crate::nodes::DeviceFiles;
use crate::pci::BusCard;
use crate::probe::protocol::SourceError;
use crate::source::Source;
use crate::wheels::Wheels;
use crate::{Settings, Sysroot};

pub(crate) struct MatrixLibrary {
    pub library: Blas,
    pub title: &'static str,
    /// How to get it.
    pub remedy: &'static str,
}

pub(crate) trait VendorSupport: Sync {
    fn vendor(&self) -> Vendor;

    /// Where two know the same thing, the earlier is believed.
    fn sources(&self) -> &'static [Source];

    fn kernel_drivers(&self) -> &'static [&'static str];

    /// Whether a card on the bus is one that nobody expects to compute on.
    fn is_only_graphics(&self, _card: &BusCard) -> bool {
        false
    }

    /// How many of its `on_bus` cards a container or a scheduler keeps out of its sources' lists.
    fn withheld(&self, _on_bus: usize, _root: &Sysroot) -> usize {
        0
    }

    /// The variable that holds a comma list of its devices.
    fn mask(&self) -> &'static str;

    /// Gives each device its ordinal, or the variable that hides it, and its pin.
    fn apply_masks(&self, devices: &mut Vec<Device>, settings: &Settings) -> Vec<Finding>;

    /// Whether its runtime numbers devices in the order of the mask.
    fn obeys_mask_order(&self) -> bool {
        true
    }

    fn hide_all(&self) -> EnvChange {
        change(&[(self.mask(), "-1")], &[])
    }

    /// Keeps other vendors' variables in `pin` from hiding the `count` devices that it has there.
    fn protect_pin(&self, _count: usize, _pin: &mut EnvChange) {}

    /// The UUIDs as its runtime orders them, if its masks need that. Only a probe process calls this.
    fn runtime_order(&self) -> Result<Vec<String>, SourceError> {
        Ok(Vec::new())
    }

    /// A name for a whole card that its runtime gives too, in any process.
    fn runtime_identity(&self, device: &Device) -> Option<String> {
        device.pci.map(|address| address.to_string())
    }

    /// The [identity](Self::runtime_identity) of each device that its runtime shows this process.
    /// Only a probe process calls this.
    fn shown(&self) -> Result<Vec<String>, SourceError> {
        Err(SourceError::NotInstalled)
    }

    /// Starts what a program would need in order to compute on these devices.
    fn check_runtime(&self, _devices: &[&Device], _settings: &Settings) -> Vec<Finding> {
        Vec::new()
    }

    fn matrix_library(&self) -> Option<MatrixLibrary> {
        None
    }

    /// The PyTorch build for these devices. `None` if no build supports them.
    fn wheels(&self, _devices: &[&Device]) -> Result<Option<Wheels>, Problem> {
        Ok(None)
    }

    /// For a process that may open nothing else, or why the device has no node of its own.
    fn files(&self, device: &Device, root: &Sysroot) -> Result<DeviceFiles, String>;

    /// Those that its runtime, and torch on it, read only as they start.
    fn startup_variables(&self) -> &'static [&'static str];

    /// Whether its runtime is up in this process. It starts none, and loads nothing.
    fn has_started(&self) -> bool;
}

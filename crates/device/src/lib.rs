//! Which devices a machine has, what they are called, how they are doing, and which a user means.
//!
//! Vendor libraries and device files can block forever, so they are read in probe processes, one
//! for each source, with a thread for each card. Kernel files are read below one root,
//! `ACCELKIT_SYSROOT`, so that a captured machine can be replayed. What is particular to a vendor
//! lives in its folder under `vendors`, behind one trait.

mod cpu;
mod display;
mod drm;
mod environment;
mod host;
mod inventory;
mod link;
mod mask_trials;
mod merge;
mod nodes;
mod opencl;
mod owners;
mod pci;
mod pin;
mod probe;
mod process_details;
mod rate;
mod runtimes;
mod select;
mod settings;
mod source;
#[cfg(test)]
mod tests;
mod topology;
mod torch;
mod total;
mod unlisted;
mod vendors;
mod wheels;

pub use accelkit_driver::{set_python_prefix, tracer_folders};
pub use accelkit_os::sysroot::Sysroot;
pub use host::{available_memory_bytes, cache_bytes, processors_of_node};
pub use inventory::{Inventory, Scope};
pub use mask_trials::{MaskTrial, Shown};
pub use nodes::DeviceFiles;
pub use opencl::{find_opencl_device, missing_opencl_loader, opencl_gpus_of};
pub use owners::shares_host_pids;
pub use pin::pin_group;
pub use probe::{PROBE_ROLE, serve_probe};
pub use process_details::ProcessDetails;
pub use select::{SelectError, Selection};
pub use settings::Settings;
pub use torch::{TorchIndex, torch_index, torch_wheels};
pub use vendors::{device_files, runtime_identity, started_runtimes, startup_variables};
pub use wheels::Wheels;

//! What the failures of NVIDIA's libraries mean, and what to do about them.

use accelkit_driver::cuda::sys::*;
use accelkit_driver::nvml::sys::*;
use accelkit_model::{Code, Device, Finding};
use accelkit_os::display::WDDM;
use accelkit_os::system_log;

use crate::owners::shares_host_pids;
use crate::probe::protocol::SourceError;
use crate::source::FailedSource;
use crate::{Settings, Sysroot};

const REINSTALL: &str = "Install NVIDIA's own driver again, and reboot.";
const START_FABRIC: &str =
    "Start it with `systemctl start nvidia-fabricmanager`. Its version must equal the driver's.";

/// Why NVML listed nothing. Its package is often installed on machines that have no GPU.
pub(crate) fn explain(
    &FailedSource { error, driven, root, .. }: &FailedSource<'_>,
) -> Option<Finding> {
    let present = driven || root.at("proc/driver/nvidia/gpus").exists() || has_live_node(root);
    let is = |code: u32| matches!(error, SourceError::Failed(Some(status), _) if *status == i64::from(code));
    Some(match error {
        SourceError::NotInstalled if WDDM && present => Finding::error(
            Code::LibraryMissing,
            "there is an NVIDIA GPU, but nvml.dll is not in the system's folder",
            REINSTALL,
        ),
        // Without a card, its driver's library refuses in more ways than one.
        SourceError::Failed(..) if WDDM && !present => return None,
        SourceError::Failed(_, cause) | SourceError::Broken(cause) if WDDM => Finding::error(
            Code::LibraryBroken,
            format!("NVML could not list NVIDIA's GPUs: {cause}"),
            REINSTALL,
        ),
        _ if is(NVML_ERROR_LIB_RM_VERSION_MISMATCH) => mismatch(root),
        _ if is(NVML_ERROR_NO_PERMISSION) || is(NVML_ERROR_OPERATING_SYSTEM) => Finding::error(
            Code::Permission,
            "this user may not open NVIDIA's device nodes",
            "See `ls -l /dev/nvidia*`, and join their group. In a container, ask for its GPUs.",
        ),
        _ if is(NVML_ERROR_DRIVER_NOT_LOADED) && !present => return None,
        _ if is(NVML_ERROR_DRIVER_NOT_LOADED) => Finding::error(
            Code::DriverMissing,
            "there is an NVIDIA GPU, but NVML cannot reach its driver",
            "Run `nvidia-modprobe` as root to make the device nodes. In a container, ask for its GPUs.",
        ),
        SourceError::NotInstalled if !present => return None,
        SourceError::NotInstalled => Finding::error(
            Code::LibraryMissing,
            "there is an NVIDIA GPU, but libnvidia-ml.so.1 is not installed",
            "Install the driver's user-space libraries. In a container, start it with `--gpus all`.",
        ),
        SourceError::Failed(_, cause) | SourceError::Broken(cause) => Finding::error(
            Code::LibraryBroken,
            format!("NVML could not list NVIDIA's GPUs: {cause}"),
            concat!(
                "See ",
                system_log!(),
                " for the driver's errors, and reinstall it. If it is only slow, raise ACCELKIT_START_TIMEOUT."
            ),
        ),
    })
}

/// Run as root, NVIDIA's libraries make this node even where there is no driver behind it.
fn has_live_node(root: &Sysroot) -> bool {
    let may_have_driver = || {
        let registered = root.at("proc/devices").beginning(8192);
        registered.is_empty() || registered.contains("nvidia")
    };
    root.at("dev/nvidiactl").exists() && may_have_driver()
}

fn mismatch(root: &Sysroot) -> Finding {
    let loaded = root.at("sys/module/nvidia/version").line().map(|version| format!(" ({version})"));
    Finding::error(
        Code::DriverMismatch,
        format!(
            "NVIDIA's kernel module{} and its libraries are of different versions",
            loaded.unwrap_or_default()
        ),
        "Reboot, or reload the module: the driver was upgraded while it was running.",
    )
}

/// NVML can work where CUDA does not.
pub(crate) fn check_runtime(devices: &[&Device], settings: &Settings) -> Vec<Finding> {
    let root = &settings.root;
    let error = super::cuda::ask_cuda(settings).err();
    let is = |code: u32| matches!(error, Some(SourceError::Failed(Some(status), _)) if status == i64::from(code));
    let finding = match &error {
        Some(SourceError::NotInstalled) if WDDM => Some(Finding::warning(
            Code::RuntimeMissing,
            "nvcuda.dll is not in the system's folder, so no CUDA program can run",
            REINSTALL,
        )),
        Some(SourceError::Failed(_, cause) | SourceError::Broken(cause)) if WDDM => Some(
            Finding::error(Code::RuntimeBroken, format!("CUDA does not start: {cause}"), REINSTALL),
        ),
        _ if is(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH) => Some(mismatch(root)),
        _ if is(CUDA_ERROR_SYSTEM_NOT_READY) => Some(Finding::error(
            Code::FabricManager,
            "CUDA is waiting for the fabric manager",
            START_FABRIC,
        )),
        Some(SourceError::NotInstalled) => Some(Finding::warning(
            Code::RuntimeMissing,
            "libcuda.so.1 is not installed, so no CUDA program can run",
            "Install the driver's compute libraries. In a container, add `compute` to NVIDIA_DRIVER_CAPABILITIES.",
        )),
        Some(SourceError::Failed(_, cause) | SourceError::Broken(cause)) => Some(Finding::error(
            Code::RuntimeBroken,
            format!("CUDA does not start: {cause}"),
            "Check that the nvidia_uvm module is loaded, and that LD_LIBRARY_PATH names no `stubs` or `compat` folder.",
        )),
        // Before Hopper, NVML does not report the fabric's state.
        None if devices.iter().all(|it| it.readings.fabric.is_err())
            && lacks_fabric_manager(root) =>
        {
            Some(Finding::warning(
                Code::FabricManager,
                "there are NVSwitches, but no fabric manager is running",
                START_FABRIC,
            ))
        }
        None => None,
    };
    finding.into_iter().collect()
}

fn lacks_fabric_manager(root: &Sysroot) -> bool {
    let is_manager =
        |(_, process): &(u32, Sysroot)| process.at("comm").text().starts_with("nv-fabricmanage");
    !root.at("proc/driver/nvidia-nvswitch/devices").names().is_empty()
        && shares_host_pids(root) != Some(false)
        && !root.at("proc").numbered("").iter().any(is_manager)
}

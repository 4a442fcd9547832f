//! NVIDIA's GPUs, through NVML.

mod advice;
mod cuda;
mod health;
pub(crate) mod masks;
mod models;
mod nvlink;
mod nvml;
mod wheels;

use accelkit_driver::{Blas, Started};
use accelkit_model::{Device, Finding, Problem, Vendor, bare_uuid};
use accelkit_os::sysroot::number_field;

use super::support::{MatrixLibrary, VendorSupport};
use crate::nodes::DeviceFiles;
use crate::probe::protocol::SourceError;
use crate::source::Source;
use crate::wheels::Wheels;
use crate::{Settings, Sysroot};

pub(super) struct Nvidia;

impl VendorSupport for Nvidia {
    fn vendor(&self) -> Vendor {
        Vendor::Nvidia
    }

    fn sources(&self) -> &'static [Source] {
        const NVML: Source = Source {
            goes_by_uuid: true,
            may_work_off_the_bus: |_| true,
            ..Source::new("nvml", nvml::cards, advice::explain)
        };
        &[NVML]
    }

    fn kernel_drivers(&self) -> &'static [&'static str] {
        &["nvidia"]
    }

    /// NVML leaves out a card whose node is absent or denied, and also one that failed to start.
    fn withheld(&self, on_bus: usize, root: &Sysroot) -> usize {
        let nodes = root.at("dev").numbered("nvidia");
        let usable = nodes.iter().filter(|(_, node)| node.is_permitted()).count();
        // A captured machine may have come without any.
        if root.at("dev/nvidiactl").exists() { on_bus.saturating_sub(usable) } else { 0 }
    }

    fn mask(&self) -> &'static str {
        masks::MASK
    }

    fn apply_masks(&self, devices: &mut Vec<Device>, settings: &Settings) -> Vec<Finding> {
        // CUDA shows a process one MIG instance at most.
        devices.iter_mut().for_each(|device| device.solitary = device.id.unit.is_some());
        masks::apply(devices, &settings.environment, || cuda::ask_cuda(settings))
    }

    fn runtime_order(&self) -> Result<Vec<String>, SourceError> {
        cuda::cuda_order()
    }

    fn runtime_identity(&self, device: &Device) -> Option<String> {
        device.uuid.as_deref().map(bare_uuid)
    }

    fn shown(&self) -> Result<Vec<String>, SourceError> {
        cuda::shown()
    }

    fn check_runtime(&self, devices: &[&Device], settings: &Settings) -> Vec<Finding> {
        advice::check_runtime(devices, settings)
    }

    fn matrix_library(&self) -> Option<MatrixLibrary> {
        Some(MatrixLibrary {
            library: Blas::Cublas,
            title: "cuBLAS",
            remedy: "Install the CUDA toolkit, or activate a Python environment that has torch or nvidia-cublas.",
        })
    }

    fn wheels(&self, devices: &[&Device]) -> Result<Option<Wheels>, Problem> {
        wheels::choose(devices).map(Some)
    }

    fn files(&self, device: &Device, root: &Sysroot) -> Result<DeviceFiles, String> {
        if device.id.unit.is_some() {
            return Err("a MIG instance has the node of its whole card".to_owned());
        }
        let address = device.pci.ok_or("it has no PCI address")?;
        let about = root.at(format!("proc/driver/nvidia/gpus/{address}/information"));
        let minor = number_field(&about.text(), "Device Minor")
            .ok_or_else(|| format!("{} does not name its node", about.path().display()))?;
        let own = format!("dev/nvidia{minor}");
        let nodes = [&own, "dev/nvidiactl", "dev/nvidia-uvm", "dev/nvidia-uvm-tools"];
        let readable =
            ["proc/driver/nvidia", "proc/driver/nvidia-uvm", "proc/devices", "proc/modules"];
        Ok(DeviceFiles { names_threads: true, ..DeviceFiles::new(root, &nodes, &readable) })
    }

    fn startup_variables(&self) -> &'static [&'static str] {
        &[
            "CUDA_VISIBLE_DEVICES",
            "CUDA_DEVICE_ORDER",
            "CUDA_LAUNCH_BLOCKING",
            "CUDA_MODULE_LOADING",
            "CUDA_CACHE_DISABLE",
            "CUDA_DEVICE_MAX_CONNECTIONS",
            "PYTORCH_ALLOC_CONF",
            "PYTORCH_CUDA_ALLOC_CONF",
        ]
    }

    fn has_started(&self) -> bool {
        Started::now().cuda
    }
}

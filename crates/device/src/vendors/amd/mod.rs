//! AMD's GPUs: from the kernel's files, with amdsmi for what those lack. On Windows, from HIP and DXGI.

pub(crate) mod kernel;
mod kfd;
pub(crate) mod masks;
mod names;
mod ras;
mod runtime;
mod smi;
mod wheels;
mod xgmi;

use accelkit_driver::{Blas, Started, hip};
use accelkit_model::{Code, Device, EnvChange, Finding, Problem, Severity, Vendor, io_cause};
use accelkit_os::display::WDDM;

use super::support::{MatrixLibrary, VendorSupport};
use crate::environment::change;
use crate::nodes::{DeviceFiles, render_minor, render_node};
use crate::pci::BusCard;
use crate::probe::protocol::SourceError;
use crate::source::{FailedSource, Source};
use crate::wheels::Wheels;
use crate::{Settings, Sysroot, display, drm};

const CUDA_MASK: &str = "CUDA_VISIBLE_DEVICES";

pub(super) struct Amd;

impl VendorSupport for Amd {
    fn vendor(&self) -> Vendor {
        Vendor::Amd
    }

    fn sources(&self) -> &'static [Source] {
        const KERNEL: Source = Source {
            may_work_off_the_bus: |root| root.at(kfd::TOPOLOGY).exists(),
            ..Source::new(
                "amdgpu",
                |root| Ok(kernel::cards(root)),
                |source| source.kernel_unreadable(),
            )
        };
        const SMI: Source = Source {
            name: "amdsmi",
            is_supplement: true,
            start: smi::cards,
            explain: |source: &FailedSource<'_>| {
                source.broken("amdsmi", "links, throttling and events are missing")
            },
            ..KERNEL
        };
        const HIP: Source = Source {
            environment: || change(&[], &[masks::HIP, masks::ROCR, CUDA_MASK]),
            ..Source::new(
                "hip",
                |_| runtime::cards(),
                |source| source.broken("HIP", "only OpenCL can use its GPUs"),
            )
        };
        const DXGI: Source = Source::new(
            "amd-dxgi",
            |_| display::cards(Vendor::Amd, |_| ()),
            |source| source.broken("DXGI", "GPUs may be missing"),
        );
        if WDDM { &[HIP, DXGI] } else { &[KERNEL, SMI] }
    }

    fn kernel_drivers(&self) -> &'static [&'static str] {
        &["amdgpu"]
    }

    fn is_only_graphics(&self, card: &BusCard) -> bool {
        card.driver.as_deref() == Some("radeon")
    }

    fn mask(&self) -> &'static str {
        if WDDM { masks::HIP } else { masks::ROCR }
    }

    fn obeys_mask_order(&self) -> bool {
        !WDDM
    }

    fn apply_masks(&self, devices: &mut Vec<Device>, settings: &Settings) -> Vec<Finding> {
        let apply = if WDDM { masks::apply_without_rocr } else { masks::apply };
        apply(devices, &settings.environment)
    }

    fn hide_all(&self) -> EnvChange {
        change(&[(masks::ROCR, "-1"), (masks::HIP, "-1")], &[])
    }

    /// HIP obeys CUDA's variable unless its own is set, and Ray and vLLM refuse ROCr's alone.
    fn protect_pin(&self, count: usize, pin: &mut EnvChange) {
        if count > 0 && !WDDM {
            let all: Vec<String> = (0..count).map(|ordinal| ordinal.to_string()).collect();
            pin.set.insert(masks::HIP.to_owned(), all.join(","));
        }
    }

    fn shown(&self) -> Result<Vec<String>, SourceError> {
        match hip::identities() {
            Err(error) if error.is(hip::sys::hipErrorNoDevice) => Ok(Vec::new()),
            other => Ok(other?.into_iter().map(|identity| identity.pci.to_lowercase()).collect()),
        }
    }

    fn check_runtime(&self, _devices: &[&Device], settings: &Settings) -> Vec<Finding> {
        if WDDM { Vec::new() } else { check_kfd(&settings.root) }
    }

    fn matrix_library(&self) -> Option<MatrixLibrary> {
        Some(MatrixLibrary {
            library: Blas::Hipblas,
            title: "hipBLAS",
            remedy: if WDDM {
                "Install AMD's HIP SDK, or activate a Python environment that has a ROCm build of torch."
            } else {
                "Install ROCm, or activate a Python environment that has a ROCm build of torch."
            },
        })
    }

    fn wheels(&self, devices: &[&Device]) -> Result<Option<Wheels>, Problem> {
        wheels::choose(devices)
    }

    /// ROCm's torch reads the allocator's variable that is named for CUDA too.
    /// The kernel lets a process use a GPU through `/dev/kfd` only with that GPU's render node.
    fn files(&self, device: &Device, root: &Sysroot) -> Result<DeviceFiles, String> {
        let node = kfd::nodes(root).into_iter().find(|it| Some(it.number) == device.found.rank);
        let of_card = || device.id.unit.is_none().then(|| render_minor(root, device))?;
        let own = render_node(node.and_then(|it| it.render_node).or_else(of_card))?;
        let mut files = DeviceFiles::new(root, &[&own, "dev/kfd"], &["opt/rocm", "opt/amdgpu"]);
        if device.pin.set.get(masks::ROCR).is_some_and(|name| name.parse::<u32>().is_ok()) {
            files.pin = change(&[(masks::ROCR, "0")], &[]);
        }
        Ok(files)
    }

    fn startup_variables(&self) -> &'static [&'static str] {
        &[
            masks::ROCR,
            masks::HIP,
            CUDA_MASK,
            "GPU_DEVICE_ORDINAL",
            "HSA_OVERRIDE_GFX_VERSION",
            "HIP_LAUNCH_BLOCKING",
            "PYTORCH_HIP_ALLOC_CONF",
            "PYTORCH_ALLOC_CONF",
            "PYTORCH_CUDA_ALLOC_CONF",
        ]
    }

    fn has_started(&self) -> bool {
        Started::now().hip
    }
}

/// ROCm needs this node as well as each GPU's own.
fn check_kfd(root: &Sysroot) -> Vec<Finding> {
    let finding = root.try_node("kfd").err().map(|error| match error.kind() {
        std::io::ErrorKind::PermissionDenied => {
            Finding { problem: drm::no_permission("kfd"), severity: Severity::Error, device: None }
        }
        _ => Finding::error(
            Code::KfdMissing,
            format!("/dev/kfd cannot be opened, so ROCm cannot start: {}", io_cause(&error)),
            "In a container, add `--device /dev/kfd`. Otherwise see `dmesg` for amdgpu's errors.",
        ),
    });
    finding.into_iter().collect()
}

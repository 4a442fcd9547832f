//! Intel's GPUs: through Level Zero's Sysman, and from the kernel's files or DXGI for what that lacks.

mod cards;
pub(crate) mod kernel;
pub(crate) mod masks;
mod sysman;

use accelkit_driver::{Blas, Started};
use accelkit_model::{Device, Finding, Problem, Vendor, offered};
use accelkit_os::display::WDDM;

use super::support::{MatrixLibrary, VendorSupport};
use crate::environment::change;
use crate::nodes::{DeviceFiles, render_minor, render_node};
use crate::opencl::opencl_gpus_of;
use crate::pci::BusCard;
use crate::probe::protocol::SourceError;
use crate::source::{FixedCard, Source};
use crate::wheels::Wheels;
use crate::{Settings, Sysroot, display};

pub(super) struct Intel;

/// What a card's place and its id say.
fn complete(FixedCard { found, readings }: &mut FixedCard) {
    found.integrated = found.pci.is_some_and(cards::is_integrated);
    found.unified_memory = found.integrated;
    readings.architecture = offered(found.device_id.and_then(cards::architecture).map(Into::into));
    // Integrated graphics have a token amount set aside, which is not what they can use.
    readings.memory_total_bytes =
        readings.memory_total_bytes.and_then(|bytes| offered((!found.integrated).then_some(bytes)));
}

impl VendorSupport for Intel {
    fn vendor(&self) -> Vendor {
        Vendor::Intel
    }

    fn sources(&self) -> &'static [Source] {
        const SYSMAN: Source = Source {
            may_work_off_the_bus: |_| true,
            // In this one it shows every card.
            environment: || {
                change(&[(masks::HIERARCHY, "COMPOSITE")], &[masks::MASK, "ZES_ENABLE_SYSMAN"])
            },
            ..Source::new(
                "sysman",
                |_| sysman::cards(),
                |source| source.broken("Level Zero", "only the kernel's readings are shown"),
            )
        };
        const KERNEL: Source = Source::new(
            "intel-kernel",
            |root| Ok(kernel::cards(root)),
            |source| source.kernel_unreadable(),
        );
        const DXGI: Source = Source::new(
            "intel-dxgi",
            |_| display::cards(Vendor::Intel, complete),
            |source| source.broken("DXGI", "GPUs may be missing"),
        );
        if WDDM { &[SYSMAN, DXGI] } else { &[SYSMAN, KERNEL] }
    }

    fn kernel_drivers(&self) -> &'static [&'static str] {
        &["i915", "xe"]
    }

    fn is_only_graphics(&self, card: &BusCard) -> bool {
        cards::is_integrated(card.address)
    }

    fn mask(&self) -> &'static str {
        masks::MASK
    }

    fn apply_masks(&self, devices: &mut Vec<Device>, settings: &Settings) -> Vec<Finding> {
        masks::apply(devices, &settings.environment)
    }

    fn obeys_mask_order(&self) -> bool {
        false
    }

    /// Its OpenCL runtime and Level Zero are one driver, which obeys one mask. They are in PCI order.
    fn shown(&self) -> Result<Vec<String>, SourceError> {
        let addresses = opencl_gpus_of(Vendor::Intel).into_iter().map(|gpu| gpu.identity.pci);
        Ok(addresses.map(|pci| pci.map(|it| it.to_string()).unwrap_or_default()).collect())
    }

    fn matrix_library(&self) -> Option<MatrixLibrary> {
        Some(MatrixLibrary {
            library: Blas::Onednn,
            title: "oneDNN",
            remedy: "Install oneAPI's oneDNN, or activate a Python environment that has onednn.",
        })
    }

    /// PyTorch supports the discrete cards, and integrated graphics from Meteor Lake on.
    fn wheels(&self, devices: &[&Device]) -> Result<Option<Wheels>, Problem> {
        let is_recent = |device: &Device| {
            device.readings.architecture.as_deref().is_ok_and(|name| name.ends_with("lpg"))
        };
        let supported = devices.iter().find(|device| !device.is_integrated() || is_recent(device));
        Ok(supported.map(|device| Wheels::new("xpu", &device.name)))
    }

    fn files(&self, device: &Device, root: &Sysroot) -> Result<DeviceFiles, String> {
        if device.id.unit.is_some() {
            return Err("a tile has the node of its whole card".to_owned());
        }
        let own = render_node(render_minor(root, device))?;
        let mask = device.pin.set.get(masks::MASK).map_or("0", String::as_str);
        let first =
            |entry: &str| entry.split_once('.').map_or("0".into(), |it| format!("0.{}", it.1));
        let mask: Vec<String> = mask.split(',').map(first).collect();
        let pin = change(&[(masks::MASK, &mask.join(","))], &[]);
        Ok(DeviceFiles { pin, ..DeviceFiles::new(root, &[&own], &["opt/intel"]) })
    }

    fn startup_variables(&self) -> &'static [&'static str] {
        &[
            masks::MASK,
            "ZE_ENABLE_PCI_ID_DEVICE_ORDER",
            masks::HIERARCHY,
            "ONEAPI_DEVICE_SELECTOR",
            "PYTORCH_XPU_ALLOC_CONF",
            "PYTORCH_ALLOC_CONF",
        ]
    }

    fn has_started(&self) -> bool {
        Started::now().level_zero
    }
}

//! PyTorch's ROCm builds.

use accelkit_model::{Code, Device, Problem};
use accelkit_os::display::WDDM;

use crate::wheels::{Wheels, architectures};

struct Index {
    name: &'static str,
    targets: &'static [&'static str],
}

const LATEST: Index = Index {
    name: "rocm7.2",
    targets: &[
        "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1101", "gfx1102",
        "gfx1150", "gfx1151", "gfx1200", "gfx1201",
    ],
};
/// The last whose rocBLAS has kernels for Vega.
const FOR_VEGA: Index = Index {
    name: "rocm6.3",
    targets: &[
        "gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1101",
        "gfx1102", "gfx1200", "gfx1201",
    ],
};

impl Index {
    fn supports(&self, device: &Device) -> bool {
        device.readings.architecture.as_deref().is_ok_and(|name| self.targets.contains(&name))
    }
}

pub(crate) fn choose(devices: &[&Device]) -> Result<Option<Wheels>, Problem> {
    if WDDM && devices.iter().all(|device| device.is_integrated()) {
        return Ok(None);
    }
    if WDDM {
        let remedy = "Install torch from AMD's own index of ROCm wheels, or pass -d cpu.";
        return Err(Problem::new(Code::NoWheel, "PyTorch has no ROCm index for Windows", remedy));
    }
    let count = |index: &Index| devices.iter().filter(|device| index.supports(device)).count();
    let needs_older = count(&FOR_VEGA) > count(&LATEST);
    let index = if needs_older { FOR_VEGA } else { LATEST };
    let (supported, others): (Vec<&Device>, Vec<&Device>) =
        devices.iter().partition(|device| index.supports(device));
    if supported.is_empty() && others.iter().all(|device| device.is_integrated()) {
        return Ok(None);
    }
    if supported.is_empty() {
        let lacking = architectures(&others)?.join(", ");
        return Err(Problem::new(
            Code::NoWheel,
            format!("{} has no code for {lacking}", index.name),
            "Look for that target in AMD's own index of ROCm wheels.",
        ));
    }
    let mut wheels = Wheels::new(index.name, architectures(&supported)?.join(", "));
    wheels.warnings.extend(needs_older.then(|| {
        let message = format!("{} is the last index with kernels for Vega", index.name);
        Problem::new(Code::OldIndex, message, "Expect an older release of PyTorch.")
    }));
    wheels.warnings.extend(others.iter().map(|device| {
        let message = format!("{} has no code for {}", index.name, device.id);
        Problem::new(Code::UnsupportedGpu, message, "Hide it with ROCR_VISIBLE_DEVICES.")
    }));
    Ok(Some(wheels))
}

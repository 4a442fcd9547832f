//! PyTorch's CUDA builds. One must suit both the driver and every GPU.

use accelkit_model::{Code, Device, Problem};
use accelkit_os::display::WDDM;

use crate::wheels::{Wheels, architectures};

struct Build {
    name: &'static str,
    oldest_driver: [u32; 3],
    /// Code for a compute capability also runs on the later ones of its major version.
    capabilities: &'static [u32],
}

const FOR_CUDA_12: [u32; 3] = if WDDM { [528, 33, 0] } else { [525, 60, 13] };
const FOR_CUDA_11: [u32; 3] = if WDDM { [452, 39, 0] } else { [450, 80, 2] };
const CUDA_13: &[u32] = &[75, 80, 90, 100, 120];

/// In order of preference.
const BUILDS: [Build; 5] = [
    // It also runs on driver 580, but code that it compiles at run time needs the driver of its CUDA.
    Build { name: "cu132", oldest_driver: [595, 0, 0], capabilities: CUDA_13 },
    Build { name: "cu130", oldest_driver: [580, 0, 0], capabilities: CUDA_13 },
    Build { name: "cu126", oldest_driver: FOR_CUDA_12, capabilities: &[50, 60, 70, 80, 90] },
    Build { name: "cu128", oldest_driver: FOR_CUDA_12, capabilities: CUDA_13 },
    Build { name: "cu118", oldest_driver: FOR_CUDA_11, capabilities: &[37, 50, 60, 70, 80, 90] },
];
/// These indexes have only older releases of PyTorch.
const RETIRED: [&str; 2] = ["cu128", "cu118"];

pub(crate) fn choose(devices: &[&Device]) -> Result<Wheels, Problem> {
    let names = architectures(devices)?;
    let driver =
        devices.iter().find_map(|device| device.readings.driver.clone().ok()).unwrap_or_default();
    let mut numbers = driver.split('.').map(|number| number.parse().unwrap_or(0));
    let version = [(); 3].map(|()| numbers.next().unwrap_or(0));
    let runs_on = |build: &Build, name: &String| {
        let own: u32 = name.trim_start_matches("sm_").parse().unwrap_or(0);
        build.capabilities.iter().any(|&built| built / 10 == own / 10 && built <= own)
    };
    let suitable = || BUILDS.iter().filter(|build| names.iter().all(|name| runs_on(build, name)));
    let about = format!("driver {driver} with {}", names.join(", "));
    let Some(build) = suitable().find(|build| build.oldest_driver <= version) else {
        let remedy = match suitable().map(|build| build.oldest_driver[0]).min() {
            Some(oldest) => format!("Upgrade the driver to {oldest} or later."),
            None if names.len() > 1 => {
                "Give each kind of GPU its own environment, with -d.".to_owned()
            }
            None => "Build PyTorch from source for this GPU.".to_owned(),
        };
        return Err(Problem::new(Code::NoWheel, format!("no PyTorch index suits {about}"), remedy));
    };
    let mut wheels = Wheels::new(build.name, about);
    wheels.warnings.extend(RETIRED.contains(&build.name).then(|| {
        let message = format!("{} may not have the latest PyTorch", build.name);
        Problem::new(Code::OldIndex, message, "A newer driver may allow a current index.")
    }));
    Ok(wheels)
}

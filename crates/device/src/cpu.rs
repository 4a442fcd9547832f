//! The processor as a device.

use accelkit_model::{Cause, Device, DeviceId, Found, Reading, Readings, offered, printable};
use accelkit_os::{kernel_release, processor, usage};

use crate::Sysroot;
use crate::host::meminfo;
use crate::rate::Rates;
use accelkit_os::sysroot::field;

const ARCHITECTURE: &str = std::env::consts::ARCH;

#[derive(Debug)]
pub(crate) struct Cpu {
    root: Sysroot,
    thermometer: Option<Sysroot>,
    load: Rates<()>,
}

impl Cpu {
    pub(crate) fn new(root: &Sysroot) -> Self {
        let monitors =
            root.at("sys/class/hwmon").numbered("hwmon").into_iter().map(|found| found.1);
        let is_ours =
            |name: String| ["coretemp", "k10temp", "cpu_thermal"].contains(&name.as_str());
        let monitor = monitors.into_iter().find(|it| it.at("name").line().is_some_and(is_ours));
        let thermometer = monitor.map(|monitor| monitor.at("temp1_input"));
        Self { root: root.clone(), thermometer, load: Rates::default() }
    }

    pub(crate) fn device(&self) -> Device {
        // The whole file takes long to produce on a large machine, and the name is at its top.
        let info = self.root.at("proc/cpuinfo").beginning(1024);
        let name = field(&info, "model name").filter(|name| !name.is_empty());
        let name = name.map(|it| printable(it.as_bytes())).or_else(|| processor().name);
        let name = name.unwrap_or_else(|| format!("{ARCHITECTURE} CPU"));
        let found = Found { name: Some(name), unified_memory: true, ..Found::default() };
        Device { torch_device: Some("cpu".to_owned()), ..Device::new(DeviceId::CPU, found) }
    }

    pub(crate) fn read(&mut self) -> Readings {
        let [total, free] = ["MemTotal", "MemAvailable"].map(|key| meminfo(&self.root, key));
        let system = usage();
        let (total, free) =
            (total.or(system.memory_total_bytes), free.or(system.memory_available_bytes));
        let readings = Readings {
            architecture: Ok(ARCHITECTURE.to_owned()),
            driver: Ok(kernel_release()),
            memory_total_bytes: offered(total),
            memory_used_bytes: offered(
                total.zip(free).map(|(total, free)| total.saturating_sub(free)),
            ),
            utilization_percent: self.utilization(system.ticks),
            temperature_celsius: offered(self.thermometer.as_ref())
                .and_then(|file| file.scaled(1e3)),
            ..Readings::default()
        };
        readings.plausible()
    }

    /// Those that were busy, and all.
    fn ticks(&self) -> Option<(u64, u64)> {
        let stat = self.root.at("proc/stat").beginning(256);
        let ticks = field(&stat, "cpu")?.split_whitespace().map_while(|it| it.parse::<u64>().ok());
        // Guests' time follows, and is already counted as the user's.
        let ticks: Vec<u64> = ticks.take(8).collect();
        let sum = |ticks: &[u64]| ticks.iter().fold(0u64, |sum, &it| sum.saturating_add(it));
        let (all, idle) = (sum(&ticks), sum(ticks.get(3..5)?));
        Some((all - idle, all))
    }

    /// Since the previous reading, so the first has none.
    fn utilization(&mut self, systems_ticks: Option<(u64, u64)>) -> Reading<f64> {
        let (busy, all) = offered(self.ticks().or(systems_ticks))?;
        let share = self.load.sample((), busy, all).map_err(|_| Cause::Unsupported);
        self.load.turn();
        share.map(|share| (1e3 * share).round() / 10.0)
    }
}

//! Samples in Prometheus's text format. A missing reading has no series, so nothing stale is served.

use std::collections::BTreeMap;

use accelkit_model::{
    Code, Device, DeviceId, EventKind, Finding, Severity, State, Throttle, Vendor, word,
};
use jiff::Timestamp;
use strum::VariantArray;

/// The field of a reading, its metric in base units, the factor to those, and its help.
const METRICS: [(&str, &str, f64, &str); 27] = [
    ("memory_total_bytes", "memory_capacity_bytes", 1.0, "Memory that programs allocate from."),
    ("memory_used_bytes", "memory_used_bytes", 1.0, "Memory in use."),
    (
        "dedicated_memory_used_bytes",
        "dedicated_memory_used_bytes",
        1.0,
        "The device's own memory in use.",
    ),
    (
        "shared_memory_used_bytes",
        "shared_memory_used_bytes",
        1.0,
        "Host memory that the device uses.",
    ),
    ("utilization_percent", "utilization_ratio", 0.01, "Share of time that the device was busy."),
    ("temperature_celsius", "temperature_celsius", 1.0, "Temperature of the chip."),
    ("memory_temperature_celsius", "memory_temperature_celsius", 1.0, "Temperature of the memory."),
    ("power_watts", "power_watts", 1.0, "Power drawn."),
    ("power_limit_watts", "power_limit_watts", 1.0, "Limit on power."),
    ("clock_mhz", "clock_hertz", 1e6, "Clock of the compute units."),
    ("memory_clock_mhz", "memory_clock_hertz", 1e6, "Clock of the memory."),
    (
        "ecc_corrected_errors",
        "ecc_corrected_errors_total",
        1.0,
        "Corrected errors since the driver was loaded.",
    ),
    (
        "ecc_uncorrected_errors",
        "ecc_uncorrected_errors_total",
        1.0,
        "Uncorrected errors since the driver was loaded.",
    ),
    ("remapped_rows", "remapped_rows", 1.0, "Rows of memory that have been replaced."),
    ("remap_pending", "remap_pending", 1.0, "1 if a row waits for a reset to be replaced."),
    ("remap_failed", "remap_failed", 1.0, "1 if a row could not be replaced."),
    ("pcie_generation", "pcie_generation", 1.0, "Current PCIe generation."),
    ("pcie_width", "pcie_lanes", 1.0, "Current PCIe width."),
    ("pcie_max_generation", "pcie_max_generation", 1.0, "Highest PCIe generation."),
    ("pcie_max_width", "pcie_max_lanes", 1.0, "Greatest PCIe width."),
    ("pcie_replays", "pcie_replays_total", 1.0, "PCIe packets that were sent again."),
    ("nvlinks_up", "nvlinks_up", 1.0, "NVLinks that are up."),
    ("nvlinks_total", "nvlinks", 1.0, "NVLinks that the device has."),
    ("peer_links_up", "peer_links_up", 1.0, "NVLink, xGMI or Xe links that are up."),
    ("peer_links_total", "peer_links", 1.0, "Links to other GPUs that the device has."),
    (
        "peer_link_errors",
        "peer_link_errors_total",
        1.0,
        "Replays, recoveries and errors on those links.",
    ),
    ("retired_pages", "retired_pages", 1.0, "Pages of memory that have been retired."),
];

/// Remembers events, so that each one counts although a sample shows it only once, and problems, so
/// that one which has gone falls to 0.
#[derive(Debug, Default)]
pub struct Exporter {
    events: BTreeMap<EventKey, (u64, Option<Timestamp>)>,
    problems: BTreeMap<(Code, Severity, Option<DeviceId>), bool>,
}

/// With an Xid's number.
type EventKey = (DeviceId, EventKind, Option<u64>);

fn seconds(time: Timestamp) -> f64 {
    time.as_millisecond() as f64 / 1e3
}

impl Exporter {
    /// Takes in the next sample, and returns the page that now stands. `census` has each maker's
    /// cards on the bus, and those that answer.
    pub fn page<'a>(
        &mut self,
        time: Timestamp,
        devices: &[Device],
        findings: impl Iterator<Item = &'a Finding>,
        census: &[(Vendor, [usize; 2])],
    ) -> String {
        let mut page = Page::default();
        page.add(
            "sample_timestamp_seconds",
            "When the devices were last read.",
            &[],
            seconds(time),
        );
        for (vendor, [on_bus, answering]) in census {
            let labels = [("vendor", vendor.to_string())];
            page.add("gpus_on_bus", "Cards on the PCI bus at the start.", &labels, *on_bus as f64);
            page.add("gpus_answering", "Cards that answer.", &labels, *answering as f64);
        }
        devices.iter().for_each(|device| add_device(&mut page, device));
        self.add_events(&mut page, devices);
        self.add_problems(&mut page, findings);
        page.text()
    }

    /// A series that began at 1 would show no increase, so each begins at 0. An Xid's number is not
    /// known beforehand, which is why Xids also have one counter for all.
    fn add_events(&mut self, page: &mut Page, devices: &[Device]) {
        for device in devices {
            let Ok(events) = &device.readings.events else { continue };
            for &kind in EventKind::VARIANTS.iter().filter(|kind| **kind != EventKind::Xid) {
                self.events.entry((device.id, kind, None)).or_default();
            }
            for event in events {
                let (count, last) =
                    self.events.entry((device.id, event.kind, event.code)).or_default();
                (*count, *last) = (*count + 1, Some(event.time));
            }
        }
        let mut xids = BTreeMap::new();
        for (&(id, kind, code), &(count, last)) in &self.events {
            *xids.entry(id).or_insert(0) += if kind == EventKind::Xid { count } else { 0 };
            let code = code.map(|code| code.to_string()).unwrap_or_default();
            let labels = [("device", id.to_string()), ("kind", word(kind)), ("code", code)];
            page.add(
                "events_total",
                "Xids, resets and other events since the start.",
                &labels,
                count as f64,
            );
            if let Some(last) = last {
                page.add(
                    "last_event_timestamp_seconds",
                    "When the event last happened.",
                    &labels,
                    seconds(last),
                );
            }
        }
        for (id, count) in xids.into_iter().filter(|(id, _)| id.vendor == Vendor::Nvidia) {
            page.add(
                "xids_total",
                "Xids of any number since the start.",
                &[("device", id.to_string())],
                count as f64,
            );
        }
    }

    fn add_problems<'a>(&mut self, page: &mut Page, findings: impl Iterator<Item = &'a Finding>) {
        self.problems.values_mut().for_each(|stands| *stands = false);
        self.problems.extend(findings.map(|it| ((it.problem.code, it.severity, it.device), true)));
        for severity in [Severity::Warning, Severity::Error] {
            let count =
                self.problems.iter().filter(|(key, stands)| key.1 == severity && **stands).count();
            page.add(
                "problems",
                "Problems that stand.",
                &[("severity", word(severity))],
                count as f64,
            );
        }
        for (&(code, severity, device), &stands) in &self.problems {
            let device = device.map(|id| id.to_string()).unwrap_or_default();
            let labels =
                [("code", code.to_string()), ("severity", word(severity)), ("device", device)];
            page.add("problem", "1 while the problem stands.", &labels, stands.into());
        }
    }
}

fn add_device(page: &mut Page, device: &Device) {
    let own =
        [("device", device.id.to_string()), ("uuid", device.uuid.clone().unwrap_or_default())];
    let with = |more: &[(&'static str, String)]| [&own, more].concat();
    let readings = &device.readings;
    let description = with(&[
        ("vendor", device.id.vendor.to_string()),
        ("name", device.name.clone()),
        ("pci", device.pci.map(|address| address.to_string()).unwrap_or_default()),
        ("driver", readings.driver.clone().unwrap_or_default()),
    ]);
    page.add("device_info", "Always 1. The labels describe the device.", &description, 1.0);
    page.add("device_up", "1 if the device answered.", &own, (device.state == State::Ok).into());
    let values: BTreeMap<_, _> = readings.entries().into_iter().collect();
    for (field, name, factor, help) in METRICS {
        let value =
            values[field].as_ref().ok().and_then(|it| it.as_f64().or(it.as_bool().map(f64::from)));
        if let Some(value) = value {
            // Dividing gives 0.55 where multiplying gives 0.5500000000000002.
            page.add(
                name,
                help,
                &own,
                if factor < 1.0 { value / (1.0 / factor) } else { value * factor },
            );
        }
    }
    if let Ok(reasons) = &readings.throttle_reasons {
        for reason in Throttle::VARIANTS {
            let (labels, holds) = (with(&[("reason", word(reason))]), reasons.contains(reason));
            page.add("throttled", "1 while the reason lowers the clocks.", &labels, holds.into());
        }
    }
    for process in readings.processes.iter().flatten() {
        let labels = with(&[
            ("pid", process.pid.to_string()),
            ("name", process.name.clone().unwrap_or_default()),
        ]);
        if let Some(bytes) = process.memory_bytes {
            page.add(
                "process_memory_bytes",
                "Device memory that a process holds.",
                &labels,
                bytes as f64,
            );
        }
    }
}

/// The text of each family of metrics, whose lines must stand together.
#[derive(Default)]
pub(crate) struct Page(BTreeMap<&'static str, String>);

impl Page {
    pub(crate) fn text(self) -> String {
        self.0.into_values().collect()
    }

    pub(crate) fn add(
        &mut self,
        name: &'static str,
        help: &str,
        labels: &[(&str, String)],
        value: f64,
    ) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let heading = || format!("# HELP accelkit_{name} {help}\n# TYPE accelkit_{name} {kind}\n");
        let label = |(key, text): &(&str, String)| {
            format!(
                "{key}=\"{}\"",
                text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
            )
        };
        let labels: Vec<String> =
            labels.iter().filter(|(_, text)| !text.is_empty()).map(label).collect();
        let labels =
            if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        *self.0.entry(name).or_insert_with(heading) +=
            &format!("accelkit_{name}{labels} {value}\n");
    }
}

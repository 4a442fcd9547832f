//! InfiniBand and RoCE network cards, from the kernel's files.

use accelkit_model::{Adapter, Port, PortState, Readings, printable};
use accelkit_os::sysroot::field;

use super::attachment;
use crate::Sysroot;

/// Only a probe process calls this, since a card whose firmware hangs blocks its readers.
pub(crate) fn read(root: &Sysroot) -> Vec<Adapter> {
    let class = root.at("sys/class/infiniband");
    let adapter = |name: String| {
        let folder = class.at(&name);
        let uevent = folder.at("device/uevent").text();
        let address = field(&uevent, "PCI_SLOT_NAME").and_then(|it| it.parse().ok());
        let attached = |address| attachment::read(root, address, Readings::default());
        Adapter {
            name: printable(name.as_bytes()),
            firmware: folder.at("fw_ver").line(),
            ports: folder.at("ports").numbered("").into_iter().map(port).collect(),
            attachment: address.map(attached).unwrap_or_default(),
        }
    };
    let mut names = class.names();
    // So that mlx5_10 comes after mlx5_9.
    names.sort_by_key(|name| (name.trim_end_matches(char::is_numeric).to_owned(), name.len()));
    names.into_iter().map(adapter).collect()
}

/// From files that read `4: ACTIVE` and `400 Gb/sec (4X NDR)`.
fn port((number, folder): (u32, Sysroot)) -> Port {
    let state = |line: String| match line.split_once(':')?.0 {
        "1" => Some(PortState::Down),
        "2" => Some(PortState::Init),
        "3" => Some(PortState::Armed),
        "4" | "5" => Some(PortState::Active),
        _ => None,
    };
    let rate = |line: String| line.split_once(" Gb/sec")?.0.parse::<f64>().ok();
    let rate = folder.at("rate").line().and_then(rate);
    Port {
        number,
        state: folder.at("state").line().and_then(state),
        link_layer: folder.at("link_layer").line(),
        gigabits_per_second: rate.filter(|rate| rate.is_finite() && *rate > 0.0),
    }
}

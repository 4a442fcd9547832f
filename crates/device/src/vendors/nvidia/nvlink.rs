//! Where a card's NVLinks lead, and what they carry.

use accelkit_driver::abi::text;
use accelkit_driver::nvml::sys::*;
use accelkit_driver::nvml::{Device, Field};
use accelkit_model::{Logged, PciAddress, PeerLinks, Readings, RouteKind, reading};

use super::health::is_asleep;
use crate::source::Wiring;

pub(super) fn wiring(device: Device) -> Wiring {
    let mut peer_links: Vec<PeerLinks> = Vec::new();
    for link in (0..NVML_NVLINK_MAX_LINKS).filter(|link| is_up(device, *link)) {
        let Some((kind, to)) = far_end(device, link) else { continue };
        let rate = gigabytes_per_second(device, link);
        match peer_links.iter_mut().find(|known| known.to == to) {
            Some(known) => {
                known.links += 1;
                known.gigabytes_per_second =
                    known.gigabytes_per_second.zip(rate).map(|(a, b)| a + b);
            }
            None => peer_links.push(PeerLinks { kind, to, links: 1, gigabytes_per_second: rate }),
        }
    }
    let [to_grace] = device.fields([Field::of_card(NVML_FI_DEV_C2C_LINK_COUNT)]);
    let own_link = Readings {
        pcie_generation: reading(device.pcie_generation()),
        pcie_width: reading(device.pcie_width()),
        pcie_max_generation: reading(device.pcie_max_generation()),
        pcie_max_width: reading(device.pcie_max_width()),
        ..Readings::default()
    };
    Wiring { peer_links, own_link, bypasses_pcie: to_grace.is_ok_and(|links| links > 0) }
}

fn is_up(device: Device, link: u32) -> bool {
    let is_up = |state| state == NVML_FEATURE_ENABLED || is_asleep(device, link) == Ok(true);
    device.nvlink_state(link).is_ok_and(is_up)
}

/// A switch need have no address here: it may be the host's, or in another tray.
fn far_end(device: Device, link: u32) -> Option<(RouteKind, Option<PciAddress>)> {
    if device.nvlink_remote_type(link).logged() == Some(NVML_NVLINK_DEVICE_TYPE_SWITCH) {
        return Some((RouteKind::Nvswitch, None));
    }
    let remote = device.nvlink_remote_pci(link).logged()?;
    Some((RouteKind::Nvlink, Some(text(&remote.busId).parse().logged()?)))
}

fn gigabytes_per_second(device: Device, link: u32) -> Option<f64> {
    let own = Field { id: NVML_FI_DEV_NVLINK_GET_SPEED, scope: link };
    let speeds = device.fields([own, Field::of_card(NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON)]);
    let megabytes = speeds.into_iter().flatten().find(|it| (1..u32::MAX.into()).contains(it))?;
    Some(without_line_code(megabytes as f64 / 1e3))
}

/// NVML gives the rate on the wire, such as 26.562 for a link that NVIDIA rates at 25.
fn without_line_code(rate: f64) -> f64 {
    let rated = (rate / 25.0).floor() * 25.0;
    if rate <= rated * 1.07 { rated } else { rate }
}

#[cfg(test)]
mod tests {
    #[test]
    fn line_code_is_taken_off_and_other_rates_stay() {
        let rates = [25.781, 25.0, 26.562, 53.125, 20.0, 14.062].map(super::without_line_code);
        assert_eq!(rates, [25.0, 25.0, 25.0, 50.0, 20.0, 14.062]);
    }
}

//! GPUs that are in the machine but not in the list, and why. That is not the same as having none.

use accelkit_model::{Code, Device, Finding, PciAddress, Severity, Vendor};
use accelkit_os::display::{DriverState, WDDM};

use crate::Sysroot;
use crate::pci::BusCard;
use crate::probe::client::Probe;
use crate::source::FailedSource;
use crate::vendors::VendorSupport;

#[derive(Clone, Debug)]
pub(crate) struct Unlisted {
    pub vendor: Vendor,
    /// Empty if only a library's failure shows that there may be some.
    pub addresses: Vec<PciAddress>,
    /// Graphics that nobody expects to compute on.
    pub only_graphics: bool,
    pub finding: Finding,
}

impl Unlisted {
    pub(crate) fn is_covered_by(&self, devices: &[Device]) -> bool {
        let offered = |address: &PciAddress| devices.iter().any(|it| it.pci == Some(*address));
        !self.addresses.is_empty() && self.addresses.iter().all(offered)
    }
}

/// A vendor's unlisted GPUs, and any other findings about its sources.
pub(crate) fn explain(
    support: &dyn VendorSupport,
    bus: &[BusCard],
    listed: &[Device],
    probes: &[&Probe],
    root: &Sysroot,
) -> (Vec<Unlisted>, Vec<Finding>) {
    let vendor = support.vendor();
    let own = bus.iter().filter(|card| card.vendor == Some(vendor));
    let missing = own.filter(|card| listed.iter().all(|device| device.pci != Some(card.address)));
    let (driven, mut driverless): (Vec<_>, Vec<_>) =
        missing.partition(|card| card.is_driven_by(support.kernel_drivers()));
    // A listed card whose address could not be read may be any of them.
    if listed.iter().any(|device| device.pci.is_none()) {
        driverless.retain(|card| card.driver.is_some());
    }
    let entry = |cards: &[&BusCard], finding| Unlisted {
        vendor,
        addresses: cards.iter().map(|card| card.address).collect(),
        only_graphics: !cards.is_empty() && cards.iter().all(|card| support.is_only_graphics(card)),
        finding,
    };
    let has_cards = !driven.is_empty() || !listed.is_empty();
    let explained = probes.iter().filter_map(|probe| {
        (probe.source.explain)(&FailedSource {
            vendor,
            error: probe.error.as_ref()?,
            driven: has_cards,
            root,
        })
    });
    let (serious, others): (Vec<_>, Vec<_>) =
        explained.partition(|finding| finding.severity == Severity::Error && listed.is_empty());
    let mut unlisted: Vec<Unlisted> =
        serious.into_iter().map(|finding| entry(&driven, finding)).collect();
    if unlisted.is_empty() && listed.is_empty() && !driven.is_empty() {
        let message = format!("{} cannot be opened from here", describe(vendor, &driven));
        let remedy = if WDDM {
            "Reinstall its driver."
        } else {
            "Start the container with its GPUs, or ask the scheduler for one."
        };
        unlisted.push(entry(&driven, Finding::warning(Code::NotAccessible, message, remedy)));
    }
    for cards in driverless.chunk_by(|a, b| {
        (&a.driver, a.state) == (&b.driver, b.state)
            && support.is_only_graphics(a) == support.is_only_graphics(b)
    }) {
        unlisted.push(entry(cards, without_driver(support, cards)));
    }
    (unlisted, others)
}

fn describe(vendor: Vendor, cards: &[&BusCard]) -> String {
    let addresses: Vec<String> = cards.iter().map(|card| card.address.to_string()).collect();
    let plural = if cards.len() == 1 { "" } else { "s" };
    format!("the {} GPU{plural} at {}", vendor.title(), addresses.join(", "))
}

/// As Device Manager has it.
fn not_working(vendor: Vendor, which: &str, state: DriverState) -> Finding {
    let install = format!("Install {}'s own driver.", vendor.title());
    let (message, remedy) = match state {
        DriverState::Disabled => {
            (format!("Windows has {which} disabled"), "Enable it in Device Manager.".to_owned())
        }
        DriverState::Stopped(code) => (
            format!("Windows has stopped {which}, with code {code} in Device Manager"),
            format!("Reboot. {install} If it is stopped again, check its power and seating."),
        ),
        DriverState::Missing | DriverState::Working => {
            (format!("no driver is loaded for {which}"), install)
        }
    };
    Finding::warning(Code::DriverMissing, message, remedy)
}

fn without_driver(support: &dyn VendorSupport, cards: &[&BusCard]) -> Finding {
    let (which, wanted) =
        (describe(support.vendor(), cards), support.kernel_drivers().join(" or "));
    if let Some(state) = cards[0].state {
        let is_fault = state != DriverState::Disabled && !support.is_only_graphics(cards[0]);
        return not_working(support.vendor(), &which, state).error_if(is_fault);
    }
    let remedy = format!(
        "Install and load the {wanted} driver. If it is installed, `dmesg` says why it failed."
    );
    let message = match cards[0].driver.as_deref() {
        Some("vfio-pci" | "pci-stub") => {
            let message = format!("virtual machines have been given {which}");
            return Finding::warning(
                Code::PassedThrough,
                message,
                format!("Run in the guest, or bind {wanted} instead."),
            );
        }
        Some(other) => format!("the {other} driver, not {wanted}, has {which}"),
        None => format!("no driver is loaded for {which}"),
    };
    Finding::warning(Code::DriverMissing, message, remedy)
        .error_if(!support.is_only_graphics(cards[0]))
}

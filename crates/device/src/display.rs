//! Windows' own list of display adapters, for the cards and the memory that no vendor's library reports.

use accelkit_model::{
    Code, Device, DeviceId, EnvChange, Found, Logged, Problem, Readings, State, Vendor, offered,
};
use accelkit_os::display::{self, DisplayAdapter};

use crate::Settings;
use crate::probe::client::Question;
use crate::probe::protocol::{Inquiry, SourceError};
use crate::source::{Cards, FixedCard};

/// One for each card. It loads display drivers, so only a probe process calls it.
pub(crate) fn adapters() -> Result<Vec<DisplayAdapter>, SourceError> {
    let mut all = display::adapters().map_err(|it| SourceError::Failed(None, it.to_string()))?;
    // A remote desktop's adapter has no address, or that of the card which draws for it.
    all.retain(|it| it.address.is_some());
    all.sort_by_key(|it| it.address);
    all.dedup_by_key(|it| it.address);
    Ok(all)
}

fn describe(adapter: DisplayAdapter) -> FixedCard {
    let found = Found {
        pci: adapter.address,
        name: Some(adapter.name),
        device_id: Some(adapter.device_id),
        ..Found::default()
    };
    let readings = Readings {
        driver: offered(adapter.driver_version),
        memory_total_bytes: offered(Some(adapter.dedicated_bytes).filter(|&bytes| bytes > 0)),
        shared_memory_total_bytes: Ok(adapter.shared_bytes),
        ..Readings::default()
    };
    FixedCard { found, readings }
}

/// A maker's cards, as a source. `complete` adds what is known of that maker's.
pub(crate) fn cards(vendor: Vendor, complete: fn(&mut FixedCard)) -> Cards {
    let own = adapters()?.into_iter().filter(|it| Some(it.vendor_id.into()) == vendor.pci_id());
    let card = |adapter| {
        let mut card = describe(adapter);
        complete(&mut card);
        card.boxed()
    };
    Ok(own.map(card).collect())
}

/// The cards that nothing else has listed, and that therefore cannot be used. That of another maker
/// takes the name that it would have under OpenCL.
pub(crate) fn others(listed: &[Device], settings: &Settings) -> Vec<Device> {
    let question = Question::ask(Inquiry::DisplayAdapters, &EnvChange::default(), settings);
    let all = question.answer::<Vec<DisplayAdapter>>(settings).map_err(|it| format!("{it:?}"));
    let mut added: Vec<Device> = Vec::new();
    for adapter in all.logged().unwrap_or_default() {
        let is_it = |it: &Device| match it.pci {
            None => {
                it.gpu
                    && it.opencl.as_ref().and_then(|it| it.vendor_id)
                        == Some(adapter.vendor_id.into())
            }
            known => known == adapter.address,
        };
        if listed.iter().any(is_it) {
            continue;
        }
        let vendor = Vendor::from_pci_id(adapter.vendor_id.into()).unwrap_or(Vendor::Opencl);
        let own = listed.iter().chain(&added).filter(|it| it.id.vendor == vendor);
        let id = DeviceId::card(vendor, own.map(|it| it.id.index + 1).max().unwrap_or(0));
        let FixedCard { found, readings } = describe(adapter);
        let problem = Problem::new(
            Code::RuntimeMissing,
            "Windows lists it, but no compute library does",
            "Install its maker's whole driver, with its OpenCL runtime.",
        );
        let found = Found { state: State::Inaccessible, problem: Some(problem), ..found };
        added.push(Device { readings, ..Device::new(id, found) });
    }
    added
}

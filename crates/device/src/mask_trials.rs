//! Sets masks for a vendor's real runtime, and compares what it shows with what we predict.

use accelkit_model::{Device, EnvChange, State, Vendor};

use crate::environment::change;
use crate::pin::pin_group;
use crate::probe::client::Question;
use crate::probe::protocol::{Inquiry, SourceError};
use crate::vendors::{VendorSupport, runtime_identity, support_for};
use crate::{Inventory, Settings};

#[derive(Debug)]
pub struct MaskTrial {
    /// What was set, such as `CUDA_VISIBLE_DEVICES=1,0`.
    pub mask: String,
    /// The devices by id, in the runtime's order.
    pub predicted: Vec<String>,
    pub shown: Shown,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Shown {
    Devices(Vec<String>),
    NoRuntime,
    Error(String),
}

impl Inventory {
    /// Each trial lists devices in a probe of its own, and opens none.
    pub fn try_masks(&self, vendor: Vendor) -> Vec<MaskTrial> {
        let Some(support) = support_for(vendor) else { return Vec::new() };
        let ask =
            |mask: EnvChange| (Question::ask(Inquiry::Shown(vendor), &mask, &self.settings), mask);
        let questions: Vec<_> = self.masks_to_try(support).into_iter().map(ask).collect();
        let conclude = |(question, mask): (Question, EnvChange)| {
            let predicted = self.predict(support, &mask);
            let shown = match question.answer::<Vec<String>>(&self.settings) {
                Ok(names) => Shown::Devices(self.recognise(&names, &predicted)),
                Err(SourceError::NotInstalled) => Shown::NoRuntime,
                Err(SourceError::Failed(_, cause) | SourceError::Broken(cause)) => {
                    Shown::Error(cause)
                }
            };
            let set: Vec<_> =
                mask.set.iter().map(|(name, list)| format!("{name}={list}")).collect();
            MaskTrial {
                mask: if set.is_empty() { "the masks as set".to_owned() } else { set.join(" ") },
                predicted: predicted.iter().map(|device| device.id.to_string()).collect(),
                shown,
            }
        };
        questions.into_iter().map(conclude).collect()
    }

    fn masks_to_try(&self, support: &dyn VendorSupport) -> Vec<EnvChange> {
        let own = self.devices.iter().filter(|device| device.id.vendor == support.vendor());
        let usable = |device: &&Device| device.is_visible() && device.state == State::Ok;
        let mut reversed: Vec<&Device> = own.clone().filter(usable).rev().collect();
        let mut masks = vec![EnvChange::default(), support.hide_all()];
        masks.extend(reversed.last().into_iter().chain(reversed.first()).map(|it| it.pin.clone()));
        reversed.retain(|device| !device.solitary);
        if reversed.len() > 1 {
            masks.push(pin_group(&self.devices, &reversed));
        }
        // Numbers could reach the devices that a job was not given.
        if own.clone().all(|device| usable(&device)) {
            let abbreviated =
                own.clone().filter_map(|it| it.uuid.as_deref()?.get(..14)).next_back();
            let lists = ["1,0", "0,0", "0,999,1"].into_iter();
            let lists = lists.chain(abbreviated.filter(|uuid| uuid.starts_with("GPU-")));
            masks.extend(lists.map(|list| change(&[(support.mask(), list)], &[])));
        }
        masks.dedup();
        masks
    }

    fn predict(&self, support: &dyn VendorSupport, mask: &EnvChange) -> Vec<Device> {
        let environment = self.settings.environment.with(mask);
        let mut devices: Vec<Device> = self.listed(support).into_iter().map(|it| it.1).collect();
        support.apply_masks(&mut devices, &Settings { environment, ..self.settings.clone() });
        devices.retain(|device| device.ordinal.is_some());
        devices.sort_by_key(|device| {
            (support.obeys_mask_order().then_some(device.ordinal), device.id)
        });
        devices
    }

    /// A part of a card has no name that its runtime gives too, so only their number is compared.
    fn recognise(&self, names: &[String], predicted: &[Device]) -> Vec<String> {
        let id = |(place, name): (usize, &String)| {
            let part = predicted.get(place).filter(|device| device.id.unit.is_some());
            let named =
                || self.devices.iter().find(|it| runtime_identity(it).as_ref() == Some(name));
            part.or_else(named).map_or_else(|| "another".to_owned(), |device| device.id.to_string())
        };
        names.iter().enumerate().map(id).collect()
    }
}

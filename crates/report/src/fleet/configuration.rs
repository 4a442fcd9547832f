//! The odd one out among identical devices: in its driver, firmware, power limit or checksums.

use std::collections::{BTreeMap, BTreeSet};

use accelkit_model::{Code, Problem};

use super::members::{FEWEST_PEERS, Found, Members};
use super::summary::{Unit, Word};
use super::suspect::{Suspect, Suspicion};
use crate::statistics::commonest;

pub(super) struct Setting {
    name: &'static str,
    of: fn(&Unit) -> &Option<Word>,
    /// It is the host's, and not one card's.
    is_shared: bool,
    odd: Suspicion,
    mixed: Code,
}

pub(super) const SETTINGS: [Setting; 3] = [
    Setting {
        name: "driver",
        of: |unit| &unit.driver,
        is_shared: true,
        odd: Suspicion::OtherDriver,
        mixed: Code::MixedDrivers,
    },
    Setting {
        name: "firmware",
        of: |unit| &unit.firmware,
        is_shared: false,
        odd: Suspicion::OtherFirmware,
        mixed: Code::MixedFirmware,
    },
    Setting {
        name: "power limit",
        of: |unit| &unit.power_limit,
        is_shared: false,
        odd: Suspicion::OtherPowerLimit,
        mixed: Code::MixedPowerLimits,
    },
];

impl Setting {
    /// Returns what most have.
    pub(super) fn judge(
        &self,
        model: &str,
        members: &Members<'_>,
        found: &mut Found,
    ) -> Option<String> {
        let name = self.name;
        let units = members
            .hosts
            .iter()
            .flat_map(|(host, own)| own.values().map(move |unit| (*host, unit)));
        let all: BTreeSet<(&str, Option<&str>, &str)> = units
            .filter_map(|(host, unit)| {
                Some((host, (!self.is_shared).then_some(&*unit.id), (self.of)(unit).as_deref()?))
            })
            .collect();
        let (usual, count) = commonest(all.iter().map(|it| it.2))?;
        if 2 * count <= all.len() {
            let message = format!(
                "the devices of {model} differ in their {name}, and most have none in common"
            );
            found.warnings.push(Problem::new(
                self.mixed,
                message,
                "Make it the same on all of them.",
            ));
            return None;
        }
        let odd: Vec<_> = all.iter().filter(|it| it.2 != usual).collect();
        for alike in odd.chunk_by(|a, b| a.0 == b.0) {
            // If all of a host's cards have it, the host is the odd one.
            let is_whole = alike.len() == members.hosts[alike[0].0].len()
                && alike.len() > 1
                && alike.iter().all(|it| it.2 == alike[0].2);
            for (host, device, own) in if is_whole { &alike[..1] } else { alike } {
                let reason = format!("its {name} is {own}, and that of most peers {usual}");
                found.suspects.push(Suspect::new(
                    host,
                    device.filter(|_| !is_whole),
                    self.odd,
                    reason,
                ));
            }
        }
        Some(usual.to_owned())
    }
}

/// Devices that multiplied the same inputs with the same software must have got the same bits.
pub(super) fn checksums(members: &Members<'_>, found: &mut Found) {
    let mut alike = BTreeMap::<u64, Vec<_>>::new();
    members.checksums.iter().for_each(|it| alike.entry(it.2.conditions).or_default().push(it));
    for all in alike.values().filter(|all| all.len() >= FEWEST_PEERS) {
        let usual = commonest(all.iter().map(|it| it.2.value));
        let Some((usual, count)) = usual.filter(|(_, count)| 2 * count > all.len()) else {
            continue;
        };
        for (host, unit, own) in all.iter().filter(|it| it.2.value != usual) {
            let reason = format!(
                "its {} checksums are not those of {count} peers with the same inputs",
                own.precision
            );
            found.suspects.push(unit.suspect(host, Suspicion::OtherChecksums, reason));
        }
    }
}

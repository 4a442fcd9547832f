//! The rules for error counters, which are judged by how they grow during a run.

use std::collections::VecDeque;

use accelkit_model::{Code, Device, Finding, Problem, Reading, counted};
use accelkit_os::system_log;

use crate::condition::blocks;

/// DCGM's limit: 100 a second.
const MAX_CRC_ERRORS_A_MINUTE: u64 = 6000;
/// For each generation of PCIe.
const GIGATRANSFERS: [f64; 6] = [2.5, 5.0, 8.0, 16.0, 32.0, 64.0];
pub(crate) const REPLACE: &str =
    "Do not use the device. Reset it, and replace it if this happens again.";

/// One that falls and comes back has not grown.
#[derive(Debug, Default)]
pub(crate) struct Counter {
    first: Option<u64>,
    highest: u64,
    /// The time and the highest value at each reading of the last minute.
    recent: VecDeque<(f64, u64)>,
}

impl Counter {
    fn observe(&mut self, seconds: f64, reading: Reading<u64>) {
        let Ok(count) = reading else { return };
        self.first.get_or_insert(count);
        self.highest = self.highest.max(count);
        self.recent.retain(|(then, _)| seconds - then <= 60.0);
        self.recent.push_back((seconds, self.highest));
    }

    pub(crate) fn growth(&self) -> Option<u64> {
        self.first.map(|first| self.highest - first)
    }

    fn in_the_last_minute(&self) -> u64 {
        self.recent.front().map_or(0, |(_, then)| self.highest - then)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Counters {
    pub corrected: Counter,
    pub uncorrected: Counter,
    deferred: Counter,
    link_errors: Counter,
    crc_errors: Counter,
    replays: Counter,
}

impl Counters {
    pub(crate) fn observe(&mut self, seconds: f64, device: &Device) -> Vec<Finding> {
        let (id, readings) = (device.id, &device.readings);
        for (counter, reading) in [
            (&mut self.corrected, readings.ecc_corrected_errors),
            (&mut self.uncorrected, readings.ecc_uncorrected_errors),
            (&mut self.deferred, readings.ecc_deferred_errors),
            (&mut self.link_errors, readings.peer_link_errors),
            (&mut self.crc_errors, readings.peer_link_crc_errors),
            (&mut self.replays, readings.pcie_replays),
        ] {
            counter.observe(seconds, reading);
        }
        let grown = |counter: &Counter| counter.growth().filter(|count| *count > 0);
        let ecc = |kind: &str, counter| {
            let (count, blocks) = (grown(counter)?, blocks(device));
            let message = format!(
                "{} arose during the run{blocks}",
                counted(count, &format!("{kind} ECC error"))
            );
            Some(Finding::from(Problem::new(Code::EccUncorrected, message, REPLACE)))
        };
        let link = |kind: &str, counter| {
            let message =
                format!("the links of {id} had {} during the run", counted(grown(counter)?, kind));
            let remedy = concat!(
                "See ",
                system_log!(),
                ". Reset it, and reseat it or its bridge if they come back."
            );
            Some(Finding::from(Problem::new(Code::LinkErrors, message, remedy)))
        };
        let is_flood = self.crc_errors.in_the_last_minute() >= MAX_CRC_ERRORS_A_MINUTE;
        let found = [
            ecc("uncorrectable", &self.uncorrected),
            ecc("deferred", &self.deferred),
            link("error", &self.link_errors),
            link("CRC error", &self.crc_errors).map(|finding| finding.error_if(is_flood)),
            self.judge_replays(device).map(Finding::from),
        ];
        found.into_iter().flatten().collect()
    }

    /// As DCGM does, it allows for the one wrong bit in 10¹² that PCIe permits.
    fn judge_replays(&self, device: &Device) -> Option<Problem> {
        let (generation, width) =
            (device.readings.pcie_generation.ok()?, device.readings.pcie_width);
        let rate = GIGATRANSFERS[(generation as usize).clamp(1, GIGATRANSFERS.len()) - 1];
        let allowed = (rate * 60e-3 * f64::from(width.ok()?)).ceil() as u64;
        let count = self.replays.in_the_last_minute();
        (count > allowed).then(|| {
            let message = format!(
                "the PCIe link of {} had {count} replays within a minute, and {allowed} are normal",
                device.id
            );
            Problem::new(Code::PcieReplays, message, "Reseat the card, and check its riser.")
        })
    }
}

#[cfg(test)]
mod tests {
    use accelkit_model::Cause;

    use super::*;

    #[test]
    fn rate_forgets_what_is_older_than_a_minute_and_growth_does_not() {
        let mut counter = Counter::default();
        for (seconds, count) in
            [(0.0, Ok(7)), (30.0, Ok(17)), (40.0, Ok(0)), (50.0, Err(Cause::Error)), (80.0, Ok(20))]
        {
            counter.observe(seconds, count);
        }
        assert_eq!((counter.growth(), counter.in_the_last_minute()), (Some(13), 3));
    }
}

//! What the readings show of the supply while the load is pulsed.

use accelkit_model::{Device, DeviceId, PowerSwing, Readings, Throttle};
use accelkit_report::three_digits;

#[derive(Clone, Copy, Debug, Default)]
struct Extremes(Option<(f64, f64)>);

impl Extremes {
    fn add(&mut self, watts: Option<f64>) {
        let widen =
            |now: f64| self.0.map_or((now, now), |(low, high)| (low.min(now), high.max(now)));
        self.0 = watts.map(widen).or(self.0);
    }

    fn swing(self, device: Option<DeviceId>) -> Option<PowerSwing> {
        let (low_watts, high_watts) = self.0?;
        Some(PowerSwing { device, low_watts, high_watts, swing_watts: high_watts - low_watts })
    }
}

struct Supply<'a> {
    device: &'a Device,
    watts: Extremes,
    /// The first and the latest count of the time under the brake.
    braked: Option<(f64, f64)>,
    /// The period at which the brake was first seen.
    braked_at: Option<String>,
    is_told: bool,
}

pub(super) struct Power<'a> {
    each: Vec<Supply<'a>>,
    total: Extremes,
}

impl<'a> Power<'a> {
    pub(super) fn new(devices: impl Iterator<Item = &'a Device>) -> Self {
        let watts = Extremes::default();
        let supply =
            |device| Supply { device, watts, braked: None, braked_at: None, is_told: false };
        Self { each: devices.map(supply).collect(), total: Extremes::default() }
    }

    /// Takes one reading of each device. `period` is the one that was running, if one was.
    pub(super) fn observe(&mut self, all: &[Readings], period: Option<&str>) {
        let mut total = Some(0.0);
        for (at, readings) in all.iter().enumerate() {
            // The parts of a card all tell the whole card's power.
            let id = self.each[at].device.id;
            let is_new_card = self.each[..at].iter().all(|it| !it.device.id.shares_card(id));
            let supply = &mut self.each[at];
            supply.watts.add(readings.power_watts.ok());
            if is_new_card && supply.watts.0.is_some() {
                total = total.zip(readings.power_watts.ok()).map(|(sum, own)| sum + own);
            }
            if let Ok(now) = readings.power_brake_seconds {
                supply.braked = Some((supply.braked.map_or(now, |it| it.0), now));
            }
            supply.is_told |= readings.throttle_reasons.is_ok() || supply.braked.is_some();
            let is_on =
                readings.throttle_reasons.iter().flatten().any(|it| *it == Throttle::PowerBrake);
            let is_normal = supply.device.found.normal_slowdowns.contains(&Throttle::PowerBrake);
            if (is_on || supply.braked_seconds() > 0.0) && !is_normal && supply.braked_at.is_none()
            {
                supply.braked_at = period.map(str::to_owned);
            }
        }
        self.total.add(total.filter(|sum| *sum > 0.0));
    }

    /// Each device's, and then that of all together if there are several.
    pub(super) fn swings(&self) -> Vec<PowerSwing> {
        let mut all: Vec<_> =
            self.each.iter().flat_map(|it| it.watts.swing(Some(it.device.id))).collect();
        all.extend(self.total.swing(None).filter(|_| all.len() > 1));
        all
    }

    /// What there is to say of each device whose brake has acted.
    pub(super) fn brakes(&self) -> impl Iterator<Item = (DeviceId, String)> {
        self.each.iter().filter_map(|supply| {
            let (period, seconds) = (supply.braked_at.as_ref()?, supply.braked_seconds());
            let time = (seconds > 0.0).then(|| format!(" for {} ms", three_digits(1e3 * seconds)));
            let time = time.unwrap_or_default();
            Some((
                supply.device.id,
                format!("its power brake acted{time}, first seen at a period of {period}"),
            ))
        })
    }

    /// The GPUs that would not have told of their brake.
    pub(super) fn silent(&self) -> impl Iterator<Item = DeviceId> {
        self.each.iter().filter(|it| it.device.gpu && !it.is_told).map(|it| it.device.id)
    }
}

impl Supply<'_> {
    fn braked_seconds(&self) -> f64 {
        self.braked.map_or(0.0, |(first, latest)| latest - first)
    }
}

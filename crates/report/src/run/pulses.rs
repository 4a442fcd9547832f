//! The pulse test's periods, edges and power.

use accelkit_model::{PowerSwing, PulsePeriod, Pulses, Skew, counted};

use crate::Align::Right;
use crate::page::{Cell, Sheet};
use crate::{median, three_digits};

/// Such as `Pulses: 13 periods from 1 to 4096 ms; ...`.
pub(super) fn sentence(Pulses { periods, power }: &Pulses) -> Option<String> {
    let (shortest, longest) = (periods.first()?.milliseconds, periods.last()?.milliseconds);
    let mut parts = vec![match periods.len() {
        1 => format!("Pulses: a period of {shortest} ms"),
        count => format!("Pulses: {} from {shortest} to {longest} ms", counted(count, "period")),
    }];
    let usual = |edge: fn(&PulsePeriod) -> Option<Skew>| {
        median(periods.iter().filter_map(edge).map(|skew| skew.median_microseconds))
            .map(three_digits)
    };
    if let Some((rising, falling)) = usual(|it| it.rising).zip(usual(|it| it.falling)) {
        parts.push(format!(
            "the devices' loads rose within {rising} µs and fell within {falling} µs at the median"
        ));
    }
    let widest = power.iter().max_by(|a, b| a.swing_watts.total_cmp(&b.swing_watts));
    let total = power.iter().find(|swing| swing.device.is_none()).or(widest);
    parts.extend(total.map(|PowerSwing { device, low_watts, high_watts, swing_watts }| {
        let whose = device.map_or_else(|| "all together".to_owned(), |id| id.to_string());
        format!("{whose} swung by {swing_watts:.0} W, from {low_watts:.0} to {high_watts:.0}")
    }));
    Some(parts.join("; ") + ".")
}

pub(super) fn sheet(pulses: &Pulses) -> Sheet {
    let row = |period: &PulsePeriod| {
        let skews = [period.rising, period.falling].into_iter().flat_map(|skew| {
            let figures =
                [skew.map(|it| it.median_microseconds), skew.map(|it| it.worst_microseconds)];
            figures.map(|figure| figure.map(|it| three_digits(it) + " µs").unwrap_or_default())
        });
        let start = [format!("{} ms", period.milliseconds), period.pulses.to_string()];
        start.into_iter().chain(skews).map(Cell::from).collect()
    };
    let columns = ["Period", "Pulses", "Rise skew", "Worst rise", "Fall skew", "Worst fall"];
    Sheet::new("Pulses", &columns.map(|it| (it, Right)), pulses.periods.iter().map(row).collect())
}

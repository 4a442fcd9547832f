//! What the pulse test measured.

use serde::{Deserialize, Serialize};

use crate::DeviceId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pulses {
    /// From the shortest.
    pub periods: Vec<PulsePeriod>,
    pub power: Vec<PowerSwing>,
}

/// The load was on for the first half of each period.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PulsePeriod {
    pub milliseconds: f64,
    /// Those of the device that had the fewest.
    pub pulses: u64,
    /// Null with one device.
    pub rising: Option<Skew>,
    pub falling: Option<Skew>,
}

/// Of the time between the first device's edge and the last one's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skew {
    pub median_microseconds: f64,
    pub worst_microseconds: f64,
}

/// The lowest and the highest reading. A null device is the sum over all of them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PowerSwing {
    pub device: Option<DeviceId>,
    pub low_watts: f64,
    pub high_watts: f64,
    pub swing_watts: f64,
}

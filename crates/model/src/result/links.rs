//! What the link test measured on each path.

use serde::{Deserialize, Serialize};

use crate::{DeviceId, RouteKind};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Links {
    /// Of one copy.
    pub bytes: u64,
    pub paths: Vec<LinkPath>,
    pub counters: Vec<LinkCounters>,
}

/// One direction between two ends, of which a null one is the host. Speeds are in GB/s.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkPath {
    pub from: Option<DeviceId>,
    pub to: Option<DeviceId>,
    pub traffic: Traffic,
    /// These two are null for a path to or from the host.
    pub route: Option<RouteKind>,
    pub direct: Option<bool>,
    pub state: PathState,
    /// Null if it is ok.
    pub reason: Option<String>,
    pub gigabytes_per_second: Option<f64>,
    /// What its link has negotiated, and the upper quartile of the paths of its kind.
    pub link_gigabytes_per_second: Option<f64>,
    pub kind_gigabytes_per_second: Option<f64>,
    pub checked: u64,
    pub wrong: u64,
    /// The share of its time in which no copy was under way.
    pub check_percent: Option<f64>,
}

/// What else was being copied meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Traffic {
    Alone,
    BothWays,
    AllAtOnce,
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PathState {
    Ok,
    Untested,
    Slow,
    Wrong,
    Dead,
}

/// How much each of a device's counters grew during the test. Null where it has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkCounters {
    pub device: DeviceId,
    pub pcie_replays: Option<u64>,
    pub peer_link_errors: Option<u64>,
    pub peer_link_crc_errors: Option<u64>,
}

impl LinkPath {
    pub fn untested(from: Option<DeviceId>, to: Option<DeviceId>, traffic: Traffic) -> Self {
        Self {
            from,
            to,
            traffic,
            route: None,
            direct: None,
            state: PathState::Untested,
            reason: None,
            gigabytes_per_second: None,
            link_gigabytes_per_second: None,
            kind_gigabytes_per_second: None,
            checked: 0,
            wrong: 0,
            check_percent: None,
        }
    }

    pub fn devices(&self) -> impl Iterator<Item = DeviceId> + use<> {
        self.from.into_iter().chain(self.to)
    }

    pub fn touches(&self, device: DeviceId) -> bool {
        self.devices().any(|it| it == device)
    }

    /// Its two devices with the lower first, unless it has the host at one end.
    pub fn pair(&self) -> Option<(DeviceId, DeviceId)> {
        self.from.zip(self.to).map(|(a, b)| (a.min(b), a.max(b)))
    }

    pub fn is_broken(&self) -> bool {
        self.state >= PathState::Wrong
    }

    /// Such as `from the host to nvidia:0`.
    pub fn name(&self) -> String {
        let end = |end: Option<DeviceId>| end.map_or("the host".to_owned(), |id| id.to_string());
        let beside = match self.traffic {
            Traffic::Alone => "",
            Traffic::BothWays => " with traffic both ways",
            Traffic::AllAtOnce => " with all devices copying",
        };
        format!("from {} to {}{beside}", end(self.from), end(self.to))
    }
}

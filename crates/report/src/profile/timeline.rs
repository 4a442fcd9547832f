//! When each kernel, copy and range ran, for a trace viewer.

use serde::ser::{Error, SerializeSeq};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

/// About 16 MB of a file.
pub(super) const MOST_EVENTS: usize = 500_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timeline {
    /// The last ones, beyond the limit.
    pub omitted: u64,
    pub tracks: Vec<Track>,
    pub names: Vec<Label>,
    #[serde(serialize_with = "one_to_a_line")]
    pub events: Vec<Event>,
}

/// The positions of its track and its name, its start and its duration in nanoseconds.
pub(super) type Event = (u32, u32, u64, u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Track {
    /// Null for a thread of the host.
    pub device: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Label {
    pub name: String,
    pub category: Category,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Category {
    Kernel,
    Copy,
    Range,
}

fn one_to_a_line<S: Serializer>(events: &[Event], to: S) -> Result<S::Ok, S::Error> {
    let mut list = to.serialize_seq(Some(events.len()))?;
    for (track, name, start, nanos) in events {
        let line = RawValue::from_string(format!("[{track},{name},{start},{nanos}]"));
        list.serialize_element(&line.map_err(Error::custom)?)?;
    }
    list.end()
}

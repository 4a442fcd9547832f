//! A saved run, as `compare` and `fleet` read it. It asks only for what they need, so that a file
//! opens whichever release wrote it, and whatever devices and kinds that release knew.

use std::collections::BTreeMap;
use std::fmt;

use accelkit_model::{
    Action, Better, Code, FaultKind, Logged, Network, Owner, Params, Problem, RUN_SCHEMA, Shape,
    Verdict, plain,
};
use jiff::Timestamp;
use serde::de::{DeserializeOwned, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

const MAX_RESULTS: usize = 100_000;
const MAX_FIELDS: usize = 256;

/// Text from a file, with nothing in it that a terminal would obey.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Text(String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from).map(|text| Self(plain(&text)))
    }
}

impl std::ops::Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// `Samples` and `Span` let a reader skip what it has no use for.
pub(crate) type Stored<Samples, Span> = Document<Vec<Measurement<Samples>>, Span>;

#[derive(Debug, Deserialize)]
#[serde(bound = "Measurements: Deserialize<'de> + Default, Span: Deserialize<'de>")]
pub(crate) struct Document<Measurements, Span> {
    pub schema: Option<Text>,
    /// In the place of all the rest, if the command had no result.
    pub error: Option<Remark>,
    pub kind: Option<Text>,
    pub host: Option<Text>,
    pub job: Option<Text>,
    pub verdict: Option<Verdict>,
    pub started: Option<Timestamp>,
    /// `Some(None)` if the file says that the run had not ended.
    #[serde(default, deserialize_with = "present")]
    pub finished: Option<Option<Timestamp>>,
    pub interrupted_by: Option<Text>,
    #[serde(default)]
    pub versions: Versions,
    #[serde(default, deserialize_with = "results")]
    pub results: Vec<Outcome>,
    #[serde(default)]
    pub measurements: Measurements,
    #[serde(default)]
    pub readings: Vec<History<Span>>,
    #[serde(default)]
    pub failures: Vec<Remark>,
    #[serde(default)]
    pub problems: Vec<Remark>,
    #[serde(default)]
    pub warnings: Vec<Remark>,
    #[serde(default)]
    pub notes: Vec<Remark>,
    #[serde(default)]
    pub settings: Settings,
    #[serde(default)]
    pub libraries: Vec<Library>,
    #[serde(default, deserialize_with = "if_known")]
    pub network: Option<Network>,
}

/// A value that a later release may have added is left out.
fn if_known<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    from: D,
) -> Result<Option<T>, D::Error> {
    Ok(serde_json::from_str(<&RawValue>::deserialize(from)?.get()).logged().flatten())
}

fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

fn results<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Outcome>, D::Error> {
    struct Bounded;
    impl<'de> Visitor<'de> for Bounded {
        type Value = Vec<Outcome>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a sequence")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
            let mut results = Vec::new();
            while let Some(result) = list.next_element()? {
                if results.len() == MAX_RESULTS {
                    return Err(Error::custom(format!("more than {MAX_RESULTS} results")));
                }
                results.push(result);
            }
            Ok(results)
        }
    }
    from.deserialize_seq(Bounded)
}

/// An object whose lists and objects are kept as their text, since a tree of values would take
/// sixteen times the memory.
pub(crate) fn flat_fields<'de, D: Deserializer<'de>>(from: D) -> Result<Params, D::Error> {
    const LONGEST_TREE: usize = 4096;
    struct Flat;
    impl<'de> Visitor<'de> for Flat {
        type Value = Params;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a map")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Params, A::Error> {
            let mut fields = Params::new();
            while let Some((name, raw)) = map.next_entry::<String, &RawValue>()? {
                if fields.len() == MAX_FIELDS {
                    return Err(Error::custom(format!("more than {MAX_FIELDS} fields")));
                }
                let parsed = || serde_json::from_str::<Value>(raw.get()).map_err(Error::custom);
                let value = match raw.get() {
                    text if !text.starts_with(['[', '{']) => parsed()?,
                    text if text.len() <= LONGEST_TREE => parsed()?.to_string().into(),
                    text => text.split_whitespace().collect::<String>().into(),
                };
                fields.insert(name, value);
            }
            Ok(fields)
        }
    }
    from.deserialize_map(Flat)
}

#[derive(Debug, Default, Deserialize)]
pub(crate) struct Versions {
    pub accelkit: Option<Text>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Remark {
    pub message: Text,
    #[serde(default)]
    pub code: Text,
    #[serde(default)]
    pub remedy: Text,
    #[serde(default, deserialize_with = "if_known")]
    pub action: Option<Action>,
}

#[derive(Debug, Default, Deserialize)]
pub(crate) struct Settings {
    pub seed: Option<u64>,
    #[serde(default)]
    pub allow: Vec<Text>,
    pub duration_seconds: Option<f64>,
    pub iterations: Option<u64>,
    #[serde(default)]
    pub tests: Vec<Text>,
    #[serde(default)]
    pub precisions: Vec<Text>,
    #[serde(default)]
    pub full: bool,
    pub size: Option<u64>,
}

#[derive(Debug, Hash, Deserialize)]
pub(crate) struct Library {
    name: Text,
    version: Option<Text>,
}

/// What a test itself showed.
#[derive(Debug, Deserialize)]
pub(crate) struct Checks {
    pub verdict: Verdict,
    #[serde(default)]
    pub reason: Text,
    #[serde(default, deserialize_with = "if_known")]
    pub owner: Option<Owner>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Fault {
    #[serde(default, deserialize_with = "if_known")]
    pub kind: Option<FaultKind>,
    pub code: Option<Text>,
    #[serde(default)]
    pub message: Text,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Outcome {
    pub device: Device,
    pub verdict: Verdict,
    #[serde(default)]
    pub reason: Text,
    #[serde(default)]
    pub test: Text,
    pub precision: Option<Text>,
    pub engine: Option<Text>,
    pub seconds: Option<f64>,
    pub algorithm: Option<Text>,
    pub size: Option<u64>,
    pub shape: Option<Shape>,
    #[serde(default, deserialize_with = "if_known")]
    pub owner: Option<Owner>,
    pub checks: Option<Checks>,
    pub injected: Option<Text>,
    #[serde(default)]
    pub faults: Vec<Fault>,
    #[serde(default)]
    pub dense_digests: Vec<Text>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub id: Text,
    #[serde(default)]
    pub name: Text,
    pub architecture: Option<Text>,
    pub memory_total_bytes: Option<u64>,
    pub power_limit_watts: Option<f64>,
    pub driver: Option<Text>,
    pub firmware: Option<Text>,
    pub serial: Option<Text>,
    pub uuid: Option<Text>,
    pub pci: Option<Text>,
    pub ordinal: Option<u32>,
    pub torch_device: Option<Text>,
}

#[derive(Debug, Deserialize)]
#[serde(bound = "Samples: Deserialize<'de> + Default")]
pub(crate) struct Measurement<Samples> {
    pub name: Text,
    pub device: Option<Text>,
    #[serde(default, deserialize_with = "flat_fields")]
    pub params: Params,
    pub unit: Option<Text>,
    pub better: Option<Better>,
    pub value: Option<f64>,
    pub peak: Option<f64>,
    #[serde(default)]
    pub samples: Samples,
}

#[derive(Debug, Deserialize)]
pub(crate) struct History<Span> {
    pub device: Text,
    pub ecc_corrected_errors: Option<u64>,
    pub ecc_uncorrected_errors: Option<u64>,
    pub event_count: Option<u64>,
    #[serde(default = "Vec::new")]
    pub spans: Vec<Span>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub(crate) struct Highest {
    pub max: f64,
}

impl<Measurements, Span> Document<Measurements, Span> {
    /// Why this is not a run that can be read, if it is not.
    pub(crate) fn check(&self) -> Result<(), (String, &'static str)> {
        match (self.schema.as_deref(), &self.error) {
            (Some(RUN_SCHEMA), None) => Ok(()),
            (_, Some(error)) => {
                Err((format!("the run had no result: {}", error.message), "Run it again."))
            }
            (Some(schema), _) if schema.starts_with("accelkit.run/") => Err((
                format!("its format, {schema}, is newer than this release"),
                "Update accelkit.",
            )),
            _ => Err((
                "it is not a result file".to_owned(),
                "Save one with `burn -o` or `bench -o`.",
            )),
        }
    }

    /// Why the run did not reach its end, if it did not.
    pub(crate) fn unfinished(&self) -> Option<String> {
        let stopped =
            self.interrupted_by.as_ref().map(|signal| format!("the run was stopped by {signal}"));
        stopped
            .or_else(|| (self.finished == Some(None)).then(|| "the run never finished".to_owned()))
    }

    /// The worst of its own verdict and its results'.
    pub(crate) fn worst(&self) -> Verdict {
        self.results
            .iter()
            .map(|it| it.verdict)
            .chain(self.verdict)
            .fold(Verdict::Pass, Verdict::max)
    }

    pub(crate) fn devices(&self) -> Vec<&Device> {
        let by_id: BTreeMap<_, _> =
            self.results.iter().map(|it| (&it.device.id, &it.device)).collect();
        by_id.into_values().collect()
    }
}

/// What is wrong with a file, and what to do about it.
pub(crate) fn unreadable(path: &std::path::Path, cause: &str, remedy: &str) -> Problem {
    Problem::new(Code::UnreadableInput, plain(&format!("{}: {cause}", path.display())), remedy)
}

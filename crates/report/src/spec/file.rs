//! The file of `check --spec`.

use std::path::Path;

use accelkit_model::{Override, OverrideAction, Problem, Vendor, plain, shortened};
use serde::Deserialize;
use toml::Spanned;

use super::values::{Day, Hosts, Memory, Patterns, PortName, Rate, RuleCode, Speed, UpTo, Watts};
use crate::import::file::read_text;
use crate::import::located;

const LARGEST: usize = 1 << 20;
const REMEDY: &str = "Correct it. `accelkit check --learn` prints a specification to start from.";

/// The default one asks for nothing.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    #[serde(default, rename = "node")]
    pub(super) kinds: Vec<Spanned<Kind>>,
    #[serde(default, rename = "override")]
    overrides: Vec<Spanned<OverrideTable>>,
}

/// One kind of node.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Kind {
    pub name: String,
    pub hosts: Option<Hosts>,
    #[serde(default)]
    pub gpus: Vec<Spanned<Gpus>>,
    #[serde(default)]
    pub ports: Vec<Spanned<Ports>>,
}

/// Cards that are alike. What is left out is not checked.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Gpus {
    pub vendor: Vendor,
    pub count: UpTo<1024>,
    pub model: Option<Patterns>,
    pub memory: Option<Memory>,
    pub driver: Option<Patterns>,
    pub firmware: Option<Patterns>,
    pub ecc: Option<bool>,
    pub partitioned: Option<bool>,
    pub power_limit: Option<Watts>,
    pub pcie_width: Option<UpTo<32>>,
    pub pcie_generation: Option<UpTo<7>>,
    pub peer_links: Option<UpTo<128>>,
    pub numa_nodes: Option<Vec<u32>>,
    #[serde(default)]
    pub floors: Vec<Floor>,
}

/// A speed depends on the size and the engine, so it is held only against the same.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Floor {
    pub precision: String,
    pub size: Option<String>,
    pub engine: Option<String>,
    pub at_least: Speed,
}

/// Ports of network cards, which must be active.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Ports {
    pub names: Vec<PortName>,
    pub link_layer: Option<Patterns>,
    pub rate: Option<Rate>,
    pub firmware: Option<Patterns>,
    pub pcie_width: Option<UpTo<32>>,
    pub pcie_generation: Option<UpTo<7>>,
    pub numa_nodes: Option<Vec<u32>>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct OverrideTable {
    code: RuleCode,
    action: OverrideAction,
    reason: String,
    expires: Option<Day>,
    hosts: Option<Hosts>,
}

/// The offset of the first table that has a flaw, and the flaw.
fn first_flaw<T>(
    tables: &[Spanned<T>],
    flaw: impl Fn(&T) -> Option<&'static str>,
) -> Option<(usize, &'static str)> {
    tables.iter().find_map(|table| Some((table.span().start, flaw(table.get_ref())?)))
}

impl Kind {
    fn flaw(&self) -> Option<(usize, &'static str)> {
        let has_one_each =
            |nodes: &Option<Vec<u32>>, count| nodes.as_ref().is_none_or(|it| it.len() == count);
        let of_gpus = first_flaw(&self.gpus, |gpus| match gpus.vendor {
            Vendor::Cpu => Some("the vendor must be one of GPUs"),
            _ if !has_one_each(&gpus.numa_nodes, gpus.count.0 as usize) => {
                Some("numa_nodes must have one number for each of the count")
            }
            _ => None,
        });
        of_gpus.or(first_flaw(&self.ports, |ports| match ports.names.len() {
            0 => Some("names is empty"),
            count if !has_one_each(&ports.numa_nodes, count) => {
                Some("numa_nodes must have one number for each of the names")
            }
            _ => None,
        }))
    }
}

impl OverrideTable {
    fn flaw(&self) -> Option<&'static str> {
        if self.reason.trim().is_empty() {
            return Some("the override gives no reason");
        }
        let lasts_forever = self.expires.is_none() && self.action != OverrideAction::Raise;
        lasts_forever.then_some("an override that lowers or waives needs a day on which it expires")
    }
}

impl Spec {
    pub fn read(path: &Path) -> Result<Self, Problem> {
        let refuse = |cause| located(path)((cause, REMEDY));
        Self::parse(&read_text(path).map_err(|(cause, _)| refuse(cause))?).map_err(refuse)
    }

    pub(super) fn parse(text: &str) -> Result<Self, String> {
        if text.len() > LARGEST {
            return Err(format!("it is larger than the limit of {} MiB", LARGEST >> 20));
        }
        let at = |offset: usize, cause: &str| {
            let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
            format!("in line {line}, {}", shortened(cause, 300))
        };
        let spec: Self = toml::from_str(text)
            .map_err(|error| at(error.span().map_or(0, |span| span.start), error.message()))?;
        spec.flaw().map_or(Ok(()), |(offset, flaw)| Err(at(offset, flaw))).map(|()| spec)
    }

    fn flaw(&self) -> Option<(usize, &'static str)> {
        if self.kinds.is_empty() && self.overrides.is_empty() {
            return Some((0, "it has no [[node]] and no [[override]], so it asks for nothing"));
        }
        let is_empty = |kind: &Kind| kind.gpus.is_empty() && kind.ports.is_empty();
        let empty = "the node has no [[node.gpus]] and no [[node.ports]], so it asks for nothing";
        (first_flaw(&self.kinds, |kind| is_empty(kind).then_some(empty)))
            .or_else(|| self.kinds.iter().find_map(|kind| kind.get_ref().flaw()))
            .or_else(|| first_flaw(&self.overrides, OverrideTable::flaw))
    }

    /// Those for this host, expired ones too, in the file's order.
    pub fn overrides(&self, host: &str) -> Vec<Override> {
        let tables = self.overrides.iter().map(Spanned::get_ref);
        let own = tables.filter(|table| table.hosts.as_ref().is_none_or(|it| it.contains(host)));
        let of_table = |table: &OverrideTable| Override {
            code: table.code.0,
            action: table.action,
            reason: plain(&table.reason),
            expires: table.expires.map(|day| day.0),
        };
        own.map(of_table).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GPUS: &str = "[[node]]\nname = 'a'\n[[node.gpus]]\nvendor = 'nvidia'\ncount = 2\n";
    const WAIVER: &str = "\n[[override]]\ncode = 'xid'\naction = 'waive'\n";

    #[test]
    fn every_mistake_is_refused_with_its_line() {
        let ports = "[[node.ports]]\nnames = ['mlx5_0']\n";
        for (text, line, cause) in [
            ("# nothing\n".to_owned(), 1, "asks for nothing"),
            ("\n[[node]]\nname = 'a'".to_owned(), 2, "asks for nothing"),
            ("[[nodes]]".to_owned(), 1, "unknown field `nodes`"),
            (format!("{GPUS}firmwar = '1'"), 6, "unknown field `firmwar`"),
            (format!("{GPUS}power_limit = 700"), 6, "700 W"),
            (format!("{GPUS}power_limit = '0.7 kW'"), 6, "700 W"),
            (format!("{GPUS}power_limit = 'nan W'"), 6, "700 W"),
            (format!("{GPUS}memory = '80'"), 6, "80 GiB"),
            (format!("{GPUS}memory = '80 Gb'"), 6, "80 GiB"),
            (format!("{GPUS}driver = 580.65"), 6, "in quotes"),
            (format!("{GPUS}driver = []"), 6, "in quotes"),
            (format!("{GPUS}pcie_width = 0"), 6, "from 1 to 32"),
            (format!("{GPUS}numa_nodes = [0]"), 3, "one number for each"),
            (
                format!("{GPUS}floors = [\n{{ precision = 'bf16', at_least = '600 GFLOP/s' }}]"),
                7,
                "TFLOP/s",
            ),
            (format!("{GPUS}{ports}rate = '400 GB/s'"), 8, "400 Gb/s"),
            (GPUS.replace("'a'", "'a'\nhosts = 'n[1-'"), 3, "not closed"),
            (GPUS.replace("nvidia", "nvida"), 4, "not a vendor"),
            (format!("{WAIVER}reason = 'a'"), 2, "expires"),
            (format!("{WAIVER}reason = ' '\nexpires = 2030-01-31"), 2, "no reason"),
            (format!("{WAIVER}reason = 'a'\nexpires = '01/02/2030'"), 6, "2030-01-31"),
            (WAIVER.replace("xid", "xids"), 3, "no finding's code"),
        ] {
            let error = Spec::parse(&text).unwrap_err();
            assert!(error.starts_with(&format!("in line {line}, ")), "{text}: {error}");
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    #[test]
    fn override_with_hosts_holds_only_there_whatever_the_domain() {
        let text = format!("{WAIVER}reason = 'a'\nexpires = 2030-01-31\nhosts = 'n[01-03]'");
        let spec = Spec::parse(&text).unwrap();
        let counts = ["n02", "N03.example.org", "n04", "n2"].map(|host| spec.overrides(host).len());
        assert_eq!(counts, [1, 1, 0, 0]);
    }
}

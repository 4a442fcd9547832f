//! What is kept of one host's run: only what is judged or shown.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use accelkit_model::{
    Action, Better, Code, DeviceId, FaultKind, Owner, Verdict, describe, plain, planted,
};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::network::NetworkTest;
use super::suspect::{Suspect, Suspicion};
use crate::stored::{Highest, Outcome, Remark, Settings, Stored};

/// Text that thousands of devices have in common, and that is kept once.
pub(super) type Word = Arc<str>;
/// The runs that count, each with its host.
pub(super) type Runs = Vec<(String, Arc<Summary>)>;
pub(super) type StoredRun = Stored<IgnoredAny, Span>;

/// What [`Unit::errors`] counts.
pub(super) const ERROR_COUNTS: [&str; 2] = ["ECC errors", "driver events"];

#[derive(Debug, Default)]
pub(super) struct Summary {
    pub host: Option<String>,
    pub kind: Word,
    pub job: Option<Word>,
    pub started: Option<Timestamp>,
    pub finished: Option<Timestamp>,
    /// A hash of what was run and for how long, which decides how hot a card gets.
    pub load: u64,
    /// It reached its end, so its devices and figures can be held against others.
    pub whole: bool,
    /// What the host itself found.
    pub findings: Vec<Finding>,
    pub warnings: Vec<Warning>,
    pub devices: Vec<Unit>,
    pub network: Option<NetworkTest>,
}

#[derive(Debug)]
pub(super) struct Finding {
    pub code: Suspicion,
    pub device: Option<Word>,
    pub reason: String,
    pub planted: bool,
}

#[derive(Debug)]
pub(super) struct Warning {
    pub code: Word,
    pub device: Option<Word>,
    pub message: Word,
    pub remedy: Word,
    /// It asks for work on the hardware, and its run did not allow it.
    pub is_serious: bool,
}

#[derive(Debug, Default)]
pub(super) struct Unit {
    pub id: Word,
    /// With its memory, where that tells two models of one name apart.
    pub model: Word,
    pub serial: Option<Box<str>>,
    pub uuid: Option<Box<str>>,
    pub pci: Option<Box<str>>,
    pub driver: Option<Word>,
    pub firmware: Option<Word>,
    pub power_limit: Option<Word>,
    pub figures: Vec<Figure>,
    pub checksums: Vec<Checksum>,
    /// Those that arose during the run.
    pub errors: [Option<u64>; 2],
    /// Another process used it too.
    pub was_shared: bool,
}

impl Unit {
    /// Adds what tells this card from all others.
    pub(super) fn identify(&self, suspect: Suspect) -> Suspect {
        let [serial, uuid, pci] =
            [&self.serial, &self.uuid, &self.pci].map(|it| it.as_deref().map(str::to_owned));
        Suspect { serial, uuid, pci, ..suspect }
    }

    pub(super) fn suspect(&self, host: &str, code: Suspicion, reason: String) -> Suspect {
        self.identify(Suspect::new(host, Some(&self.id), code, reason))
    }
}

impl Summary {
    /// The slot may have had another card in another run.
    pub(super) fn identify(&self, suspect: Suspect) -> Suspect {
        match self.devices.iter().find(|unit| Some(&*unit.id) == suspect.device.as_deref()) {
            Some(unit) => unit.identify(suspect),
            None => suspect,
        }
    }
}

#[derive(Debug)]
pub(super) struct Figure {
    pub code: Suspicion,
    pub label: Word,
    pub unit: Word,
    pub value: f64,
}

/// Of one precision's dense products. Both numbers are hashes.
#[derive(Debug, PartialEq)]
pub(super) struct Checksum {
    pub precision: Word,
    /// All that decides the products' bits, but for the device.
    pub conditions: u64,
    pub value: u64,
}

#[derive(Deserialize)]
pub(super) struct Span {
    temperature_celsius: Option<Highest>,
}

#[derive(Default)]
pub(super) struct Words(HashSet<Word>);

impl Words {
    fn of(&mut self, text: &str) -> Word {
        self.0.get(text).cloned().unwrap_or_else(|| {
            let word = Word::from(text);
            self.0.insert(word.clone());
            word
        })
    }
}

pub(super) fn summarize(run: &StoredRun, words: &mut Words) -> Summary {
    let mut units = BTreeMap::new();
    for device in run.devices() {
        // A CPU's memory is the host's, and varies with what its kernel reserves.
        let memory = device.memory_total_bytes.filter(|_| &*device.id != "cpu");
        let size = memory.map(|bytes| format!(", {:.0} GiB", bytes as f64 / f64::from(1 << 30)));
        let [serial, uuid, pci] =
            [&device.serial, &device.uuid, &device.pci].map(|it| it.as_deref().map(Box::from));
        let unit = Unit {
            id: words.of(&device.id),
            model: words.of(&format!("{}{}", device.name, size.unwrap_or_default())),
            serial,
            uuid,
            pci,
            driver: device.driver.as_deref().map(|driver| words.of(driver)),
            firmware: device.firmware.as_deref().map(|firmware| words.of(firmware)),
            power_limit: device.power_limit_watts.map(|watts| words.of(&format!("{watts:.0} W"))),
            ..Unit::default()
        };
        units.insert(&device.id, unit);
    }
    let speeds =
        run.measurements.iter().filter(|it| it.better == Some(Better::Higher)).filter_map(|it| {
            let unit = it.unit.as_deref().unwrap_or("");
            let code =
                if unit.ends_with("B/s") { Suspicion::LowBandwidth } else { Suspicion::Slow };
            let label = plain(&describe(&it.name, &it.params));
            Some((it.device.as_ref()?, code, label, unit, it.value?))
        });
    let temperatures = run.readings.iter().filter_map(|history| {
        let all = history.spans.iter().filter_map(|span| Some(span.temperature_celsius?.max));
        let highest = all.reduce(f64::max)?;
        Some((&history.device, Suspicion::Hot, "temperature".to_owned(), "°C", highest))
    });
    for (device, code, label, unit, value) in speeds.chain(temperatures) {
        if let Some(device) = units.get_mut(device) {
            device.figures.push(Figure {
                code,
                label: words.of(&label),
                unit: words.of(unit),
                value,
            });
        }
    }
    for result in &run.results {
        let own = units.get_mut(&result.device.id);
        own.into_iter().for_each(|unit| unit.checksums.extend(checksum(run, result, words)));
    }
    for history in &run.readings {
        let counts = [history.ecc_corrected_errors, history.ecc_uncorrected_errors];
        let ecc = counts.into_iter().flatten().reduce(u64::saturating_add);
        units
            .get_mut(&history.device)
            .into_iter()
            .for_each(|it| it.errors = [ecc, history.event_count]);
    }
    let is_sharing =
        |it: &&Remark| matches!(it.code.parse(), Ok(Code::OtherProcess | Code::DeviceBusy));
    for id in run.warnings.iter().filter(is_sharing).flat_map(|it| DeviceId::named_in(&it.message))
    {
        let id = id.to_string();
        units.values_mut().for_each(|unit| unit.was_shared |= *unit.id == id);
    }
    let Settings { duration_seconds, iterations, tests, precisions, full, size, .. } =
        &run.settings;
    let is_carried =
        |note: &&Remark| matches!(note.code.parse(), Ok(Code::EarlierFailure | Code::RunDied));
    let warnings = run.warnings.iter().chain(run.notes.iter().filter(is_carried));
    Summary {
        host: run.host.as_deref().filter(|host| !host.is_empty()).map(str::to_owned),
        kind: words.of(run.kind.as_deref().unwrap_or("run")),
        job: run.job.as_deref().map(|job| words.of(job)),
        started: run.started,
        finished: run.finished.flatten(),
        load: hash((duration_seconds.map(f64::to_bits), iterations, tests, precisions, full, size)),
        whole: run.unfinished().is_none(),
        findings: findings(run, words),
        warnings: warnings.map(|remark| warning(run, remark, words)).collect(),
        devices: units.into_values().collect(),
        network: run
            .network
            .as_ref()
            .map(|it| NetworkTest::of(run.host.as_deref().unwrap_or(""), it)),
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn checksum(run: &StoredRun, result: &Outcome, words: &mut Words) -> Option<Checksum> {
    let Outcome { device, precision, engine, algorithm, size, shape, dense_digests, .. } = result;
    let software = (&device.driver, &run.libraries, &run.versions.accelkit);
    let shape = shape.map(|shape| [shape.m, shape.n, shape.k]);
    let conditions =
        hash((run.settings.seed?, precision, engine, algorithm, size, shape, software));
    let precision = words.of(precision.as_deref()?);
    (!dense_digests.is_empty()).then(|| Checksum {
        precision,
        conditions,
        value: hash(dense_digests),
    })
}

fn warning(run: &StoredRun, remark: &Remark, words: &mut Words) -> Warning {
    let code = remark.code.parse::<Code>().ok();
    // The first release saved no action, and warned only of harmless Xids.
    let of_rule = || Some(code.filter(|code| *code != Code::Xid)?.rule()?.triage.action);
    let is_serious =
        remark.action.or_else(of_rule) >= Some(Action::Reset) || code == Some(Code::DigestsDiffer);
    let devices = DeviceId::named_in(&remark.message);
    Warning {
        code: words.of(&remark.code),
        device: devices.first().filter(|_| devices.len() == 1).map(|id| words.of(&id.to_string())),
        message: words.of(&remark.message),
        remedy: words.of(&remark.remedy),
        is_serious: is_serious && !run.settings.allow.contains(&remark.code),
    }
}

/// A fault of health is filed under its own code, and not under the test that was running.
fn of_result(result: &Outcome, is_whole: bool) -> Vec<(Suspicion, String, bool)> {
    let (health, others): (Vec<_>, Vec<_>) =
        result.faults.iter().partition(|fault| fault.kind == Some(FaultKind::Health));
    let (verdict, reason, owner) = match &result.checks {
        Some(own) => (own.verdict, &own.reason, own.owner),
        None if others.is_empty() && !health.is_empty() => (Verdict::Pass, &result.reason, None),
        None => (result.verdict, &result.reason, result.owner),
    };
    let mut found: Vec<_> = (health.iter())
        .map(|fault| {
            let cause = fault.code.as_deref().unwrap_or("health");
            (Suspicion::Failed, format!("{cause}: {}", fault.message), false)
        })
        .collect();
    let is_ours = others.iter().any(|fault| fault.kind != Some(FaultKind::Slow))
        && owner.is_none_or(|owner| owner == Owner::Accelkit);
    let injected = result.injected.as_deref().filter(|_| is_ours);
    let reason = injected.map_or_else(|| reason.to_string(), |fault| planted(reason, fault));
    let what = [&*result.test, result.precision.as_deref().unwrap_or("")].join(" ");
    let reason = format!("{}: {reason}", what.trim()).trim_matches([':', ' ']).to_owned();
    match verdict {
        Verdict::Fail => found.push((Suspicion::Failed, reason, injected.is_some())),
        Verdict::Inconclusive if is_whole => found.push((Suspicion::Untested, reason, false)),
        _ => {}
    }
    found
}

fn findings(run: &StoredRun, words: &mut Words) -> Vec<Finding> {
    let (mut found, unfinished) = (Vec::new(), run.unfinished());
    for result in &run.results {
        for (code, reason, planted) in of_result(result, unfinished.is_none()) {
            found.push(Finding {
                code,
                device: Some(words.of(&result.device.id)),
                reason,
                planted,
            });
        }
    }
    let of_host = |code, reason: &str| Finding {
        code,
        device: None,
        reason: reason.to_owned(),
        planted: false,
    };
    for (code, remarks) in
        [(Suspicion::Failed, &run.failures), (Suspicion::Untested, &run.problems)]
    {
        found.extend(remarks.iter().map(|remark| of_host(code, &remark.message)));
    }
    found.extend(unfinished.map(|why| of_host(Suspicion::Unfinished, &why)));
    let has_failed = found.iter().any(|it| it.code == Suspicion::Failed);
    match run.verdict {
        Some(Verdict::Fail) if !has_failed => {
            found.push(of_host(Suspicion::Failed, "its run failed"))
        }
        Some(Verdict::Pass) if !run.results.is_empty() => {}
        _ if found.is_empty() => found.push(of_host(Suspicion::Untested, "its run shows no pass")),
        _ => {}
    }
    found
}

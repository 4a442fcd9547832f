//! Floors for speed: learnt from a fleet's results, and held against a node's.

use std::collections::BTreeMap;
use std::path::PathBuf;

use accelkit_model::{CheckFinding, Code, Outcome, Problem, Run, Verdict};

use super::differences::{Match, difference, unchecked};
use super::file::Floor;
use super::node::Card;
use super::values::Speed;
use crate::Saved;
use crate::import::file::files_in;
use crate::import::located;
use crate::statistics::centre_and_spread;

/// A shorter load says little of a sustained speed.
const LEAST_SECONDS: f64 = 5.0;
/// A floor lies below the median by the greater of this share and so many deviations.
const MARGIN: f64 = 0.1;
const DEVIATIONS: f64 = 5.0;
/// However the cards scatter, one that has half of their speed is slow.
const WIDEST_MARGIN: f64 = 0.5;

/// `None` if the load was too short, or shared the device.
fn sustained(run: &Run, result: &Outcome) -> Option<f64> {
    let is_shared =
        |it: &Problem| it.code == Code::OtherProcess && it.devices().contains(&result.device.id);
    let counts = result.seconds >= LEAST_SECONDS && !run.warnings.iter().any(is_shared);
    result.sustained_tflops.filter(|speed| counts && *speed > 0.0)
}

impl Match<'_> {
    /// Holds the devices that a run loaded against their floors.
    pub fn floors(&self, run: &Run) -> Vec<CheckFinding> {
        let of_device = |results: &[Outcome]| {
            let table = self.tables.iter().find(|(id, _)| *id == results[0].device.id);
            let floors = table.into_iter().flat_map(|(_, gpus)| &gpus.floors);
            floors.filter_map(|floor| against(floor, run, results)).collect::<Vec<_>>()
        };
        run.by_device().flat_map(of_device).collect()
    }
}

fn against(floor: &Floor, run: &Run, results: &[Outcome]) -> Option<CheckFinding> {
    let Floor { precision, size, engine, at_least } = floor;
    let what = format!("{} speed in {}", results[0].device.id, accelkit_model::plain(precision));
    let doubt =
        |why: &str, remedy| Some(unchecked(format!("{what} has a floor, but {why}"), remedy));
    let is_it =
        |result: &&Outcome| result.test == "gemm" && result.label().eq_ignore_ascii_case(precision);
    let Some(result) = results.iter().find(is_it) else {
        return doubt("that precision did not run", "Run it, or take the floor out.");
    };
    let differs = |own: Option<String>, wanted: &Option<String>| wanted.is_some() && own != *wanted;
    if result.own().verdict != Verdict::Pass {
        return None;
    } else if differs(result.size_text(), size) {
        return doubt("for another size", "Pass the floor's --size, or learn the floors again.");
    } else if differs(result.engine.clone(), engine) {
        return doubt("for another engine", "Install the library that it was learnt with.");
    }
    let Some(speed) = sustained(run, result).map(Speed) else {
        return doubt("it had the device to itself for under 5 s", "Give it a longer --duration.");
    };
    let remedy = "Check its cooling, its power and any clock setting.";
    (speed < *at_least).then(|| difference((Code::BelowFloor, remedy), &what, at_least, speed))
}

/// A precision, a size and an engine.
type Conditions = (String, String, String);

/// The sustained speeds of passes in a fleet's results.
#[derive(Default)]
pub(super) struct Speeds {
    /// By model and power limit in watts.
    by_model: BTreeMap<(String, Option<u64>), BTreeMap<Conditions, Vec<f64>>>,
    /// Files of a folder that hold no run.
    pub left_out: Vec<Problem>,
}

/// With the median and the number of the speeds that it comes from.
pub(super) struct Learnt {
    pub floor: Floor,
    pub median: Speed,
    pub count: usize,
}

impl Speeds {
    pub(super) fn read(paths: &[PathBuf]) -> Result<Self, Problem> {
        let mut speeds = Self::default();
        for path in paths {
            if !path.is_dir() {
                speeds.add(Saved::read(path, false)?);
                continue;
            }
            for file in files_in(path, &["json"]).map_err(located(path))? {
                match Saved::read(&file, false) {
                    Ok(saved) => speeds.add(saved),
                    Err(problem) => speeds.left_out.push(problem),
                }
            }
        }
        Ok(speeds)
    }

    fn add(&mut self, saved: Saved) {
        let Saved::Run(run) = saved else { return };
        let is_whole_burn =
            run.kind == "burn" && run.finished.is_some() && run.interrupted_by.is_none();
        let counts =
            |it: &&Outcome| is_whole_burn && it.verdict == Verdict::Pass && it.test == "gemm";
        for result in run.results.iter().filter(counts).filter(|it| it.device.id.unit.is_none()) {
            let Some(speed) = sustained(&run, result) else { continue };
            let limit = result.device.power_limit_watts.map(|watts| watts.round() as u64);
            let [size, engine] =
                [result.size_text(), result.engine.clone()].map(Option::unwrap_or_default);
            let own = self.by_model.entry((result.device.name.clone(), limit)).or_default();
            own.entry((result.label().to_owned(), size, engine)).or_default().push(speed);
        }
    }

    /// For each precision, from the size and the engine that most results have.
    pub(super) fn floors(&self, card: &Card) -> Vec<Learnt> {
        let limit = card.power_limit.map(|watts| watts.0.round() as u64);
        let own =
            self.by_model.get(&(card.model.clone(), limit)).filter(|_| card.id.unit.is_none());
        let all = Vec::from_iter(own.into_iter().flatten());
        let learn = |alike: &[(&Conditions, &Vec<f64>)]| {
            let ((precision, size, engine), speeds) = alike.iter().max_by_key(|it| it.1.len())?;
            let (median, deviation) = centre_and_spread(speeds)?;
            let margin = (DEVIATIONS * deviation / median).clamp(MARGIN, WIDEST_MARGIN);
            let floor = Floor {
                precision: precision.clone(),
                size: Some(size.clone()),
                engine: Some(engine.clone()),
                at_least: Speed(median * (1.0 - margin)),
            };
            Some(Learnt { floor, median: Speed(median), count: speeds.len() })
        };
        all.chunk_by(|a, b| a.0.0 == b.0.0).filter_map(learn).collect()
    }
}

//! `burn`, `bench`, `compare` and `torch_index`. They print nothing and install no signal handler.

use std::path::PathBuf;

use accelkit_model::parse_duration;
use accelkit_model::ranges::{celsius, count, percent, positive_count};
use accelkit_report::compare::{Input, JunitFile, Rules, threshold};
use accelkit_report::profile::Grouping;
use accelkit_report::{Format, Presentable, to_json};
use accelkit_workload::options::{self, DEFAULT_TOLERANCE_PERCENT, DEFAULT_WARMUP, Precisions};
use accelkit_workload::policy::{Policy, allowed_code, rule_code};
use accelkit_workload::{Request, ResultFiles, ResultPaths};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::Arguments;
use crate::waiting::wait_for;

/// A result, which renders itself in each format.
#[pyclass(frozen)]
pub struct Report(Box<dyn Fn(Format) -> String + Send + Sync>);

impl Report {
    fn of(result: impl Presentable + Send + Sync + 'static) -> Self {
        Self(Box::new(move |format| result.render(format)))
    }
}

#[pymethods]
impl Report {
    fn render(&self, py: Python<'_>, format: &str) -> PyResult<String> {
        render(py, format, &self.0)
    }
}

pub fn render(
    py: Python<'_>,
    format: &str,
    text: &(dyn Fn(Format) -> String + Sync),
) -> PyResult<String> {
    let format = format.parse().map_err(|_| {
        PyValueError::new_err("the formats are table, markdown, csv, html and json")
    })?;
    Ok(py.detach(|| accelkit_report::unstyled(&text(format))))
}

/// What a burn and a benchmark have in common.
fn request(
    given: &Arguments,
    settings: &accelkit_device::Settings,
) -> Result<Request, accelkit_workload::Failure> {
    Ok(Request {
        devices: accelkit::pick_devices(&given.texts("devices").concat(), settings)?,
        precisions: Precisions::joined(&given.all("precision", options::precisions)?),
        memory: given.one("memory", str::parse)?,
        threads: given.one("threads", options::threads)?,
        seed: given.one("seed", count)?,
        autotune: true,
        ..Request::default()
    })
}

#[pyfunction]
pub fn burn(
    py: Python<'_>,
    given: Arguments,
    output: Option<PathBuf>,
    junit: Option<PathBuf>,
    html: Option<PathBuf>,
) -> PyResult<Report> {
    wait_for(py, move |settings| {
        let request = Request {
            duration: given.one("duration", parse_duration)?,
            full: given.is_true("full"),
            tests: given.items("tests"),
            sizes: Vec::from_iter(given.one("size", str::parse)?),
            iterations: given.one("iters", positive_count)?,
            warmup: given.one("warmup", count)?.unwrap_or(DEFAULT_WARMUP),
            autotune: given.is_true("autotune"),
            expect: given.one("expect", count)?,
            floors: given.list("min_tflops", options::floor)?,
            tolerance_percent: given
                .one("tolerance", percent)?
                .unwrap_or(DEFAULT_TOLERANCE_PERCENT),
            max_celsius: given.one("max_temp", celsius)?,
            retention: given.one("retention", options::retention)?,
            rendezvous: given.one("rendezvous", str::parse)?,
            stall_timeout: given.one("stall_timeout", parse_duration)?,
            inject: given.one("inject", options::injection)?,
            policy: Policy {
                strict: given.is_true("strict"),
                fail_on: given.list("fail_on", rule_code)?,
                allow: given.list("allow", allowed_code)?,
            },
            fail_fast: given.is_true("fail_fast"),
            ..request(&given, settings)?
        };
        let [json, junit, html] = [&output, &junit, &html].map(Option::as_deref);
        let mut files = ResultFiles::new(ResultPaths { json, junit, html })?;
        let run = accelkit_workload::burn::run(request, &mut files, settings, |_, _, _| {})?;
        files.save(&run)?;
        Ok(Report::of(run))
    })
}

#[pyfunction]
pub fn bench(py: Python<'_>, given: Arguments, output: Option<PathBuf>) -> PyResult<Report> {
    wait_for(py, move |settings| {
        let request = Request {
            tests: given.items("suites"),
            quick: given.is_true("quick"),
            sizes: given.list("size", options::bench_size)?,
            ..request(&given, settings)?
        };
        let mut files =
            ResultFiles::new(ResultPaths { json: output.as_deref(), ..ResultPaths::default() })?;
        let run = accelkit_workload::bench::run(request, &mut files, settings, |_, _, _| {})?;
        files.save(&run)?;
        Ok(Report::of(run))
    })
}

#[derive(FromPyObject)]
pub enum Side {
    /// A name for it, and a result file's text.
    Held(String, String),
    Saved(PathBuf),
}

#[pyfunction]
pub fn compare(
    py: Python<'_>,
    given: Arguments,
    baseline: Side,
    current: Side,
    threshold_file: Option<PathBuf>,
    junit: Option<PathBuf>,
) -> PyResult<Report> {
    wait_for(py, move |_| {
        let rules = Rules {
            thresholds: given.all("threshold", threshold)?,
            threshold_file,
            higher: given.texts("higher").to_vec(),
            lower: given.texts("lower").to_vec(),
            params: given.texts("param").to_vec(),
            ignored: given.texts("ignore").to_vec(),
            decimal: given.one("decimal", str::parse)?,
            by: given.one("by", |name| {
                name.parse().map_err(|_| format!("write one of {}", Grouping::NAMES.join(", ")))
            })?,
            strict: given.is_true("strict"),
        };
        let [baseline, current] = [&baseline, &current].map(|side| match side {
            Side::Held(name, text) => Input::Text { name, text },
            Side::Saved(path) => Input::Path(path),
        });
        let junit = junit.map(|path| JunitFile::new(&path, [baseline, current], &rules));
        let junit = junit.transpose()?;
        let compared = accelkit_report::compare::compare(baseline, current, &rules);
        junit.map_or(Ok(()), |junit| junit.save(compared.as_ref()))?;
        Ok(Report::of(compared?))
    })
}

#[pyfunction]
pub fn torch_index(py: Python<'_>, devices: String) -> PyResult<String> {
    wait_for(py, move |settings| {
        let devices = accelkit::pick_devices(&devices, settings)?;
        Ok(to_json(&accelkit_device::torch_index(&devices, settings)?))
    })
}

//! A run's result files, which are kept current while a run lasts.

use std::path::Path;
use std::time::{Duration, Instant};

use accelkit_device::SelectError;
use accelkit_model::{Problem, Run};
use accelkit_os::{Signals, files};
use accelkit_report::{
    Format, OutputFile, Presentable, documents, keep_failure, problem_to_html, problem_to_junit,
    to_json, to_junit,
};

use crate::Failure;

const INTERVAL: Duration = Duration::from_secs(1);

/// Where a run is to be saved, in each format.
#[derive(Clone, Copy, Debug, Default)]
pub struct ResultPaths<'a> {
    pub json: Option<&'a Path>,
    pub junit: Option<&'a Path>,
    pub html: Option<&'a Path>,
}

#[derive(Debug, Default)]
pub struct ResultFiles {
    json: Option<OutputFile>,
    junit: Option<OutputFile>,
    html: Option<OutputFile>,
    /// Says where the failed result that was in the JSON file has gone.
    kept: Option<Problem>,
    /// When the last drafts were saved, and how many faults they held.
    last: Option<(Instant, usize)>,
    failing: bool,
}

impl ResultFiles {
    /// Checks that they can be written, and leaves them as they are.
    pub fn new(ResultPaths { json, junit, html }: ResultPaths<'_>) -> Result<Self, Problem> {
        let [json, junit, html] =
            OutputFile::all([("--output", json), ("--junit", junit), ("--html", html)])?;
        Ok(Self { json, junit, html, ..Self::default() })
    }

    pub(crate) fn has_any(&self) -> bool {
        [&self.json, &self.junit, &self.html].iter().any(|file| file.is_some())
    }

    /// That of the JSON file, unless that is a pipe or a device.
    pub(crate) fn folder(&self) -> Option<&Path> {
        self.json
            .as_ref()
            .map(OutputFile::path)
            .filter(|it| !files::is_stream(it))
            .map(files::folder_of)
    }

    /// What the run should say of its files.
    pub(crate) fn notes(&self) -> Vec<Problem> {
        Vec::from_iter(self.kept.clone())
    }

    /// Saves now and then, and at once after a fault. Only the first error in a row is returned.
    pub(crate) fn save_draft(&mut self, run: &Run) -> Option<Problem> {
        let faults = run.results.iter().map(|result| result.faults.len()).sum();
        if self.last.is_some_and(|(at, saved)| at.elapsed() < INTERVAL && saved == faults) {
            return None;
        }
        let saved = self.write(OutputFile::save_draft, Ok(run));
        self.last = Some((Instant::now(), faults));
        let known = std::mem::replace(&mut self.failing, saved.is_err());
        saved.err().filter(|_| !known).inspect(|problem| tracing::warn!("{}", problem.message))
    }

    /// A typing error costs no saved result, but a machine that went untested keeps no old pass.
    /// An old failure is kept beside the new file.
    pub(crate) fn planned<T>(
        &mut self,
        plan: Result<T, SelectError>,
        signals: &Signals,
    ) -> Result<T, Failure> {
        let plan = match (signals.interruption(), plan) {
            (Some(signal), _) => Err(Failure::Interrupted(signal)),
            (None, Err(SelectError::NothingUsable(problem))) => {
                Err(Failure::NothingTested(problem))
            }
            (None, other) => Ok(other?),
        };
        self.kept = self.json.as_ref().map(keep_failure).transpose()?.flatten();
        plan.or_else(|mut failure| {
            if let (Failure::NothingTested(problem), Some(kept)) = (&mut failure, &self.kept) {
                problem.remedy += &format!(" Note that {}.", kept.message);
            }
            self.write(OutputFile::save, Err(&failure.problem()))
                .map_err(Failure::from)
                .and(Err(failure))
        })
    }

    pub fn save(&self, run: &Run) -> Result<(), Problem> {
        self.write(OutputFile::save, Ok(run))
    }

    /// One file's error does not cost the others.
    fn write(
        &self,
        save: fn(&OutputFile, &str) -> Result<(), Problem>,
        ended: Result<&Run, &Problem>,
    ) -> Result<(), Problem> {
        type Writers = (fn(&Run) -> String, fn(&Problem) -> String);
        let one = |file: &Option<OutputFile>, (of_run, of_problem): Writers| {
            file.as_ref().map_or(Ok(()), |file| save(file, &ended.map_or_else(of_problem, of_run)))
        };
        let json = one(&self.json, (to_json, documents::error));
        let junit = one(&self.junit, (to_junit, problem_to_junit));
        json.and(junit).and(one(&self.html, (|run| run.render(Format::Html), problem_to_html)))
    }
}

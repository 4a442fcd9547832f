//! The files in which a check is saved.

use std::path::{Path, PathBuf};

use accelkit_model::{Check, Problem};
use accelkit_os::files;
use accelkit_report::OutputFile;
use accelkit_report::check::{to_json, to_junit, to_metrics, to_ocp};

use super::flags::Flags;
use crate::presentation::refuse_inputs;

#[derive(Debug)]
pub(super) struct Outputs([Option<OutputFile>; 4]);

impl Outputs {
    /// Checks that they can be written, and leaves them as they are.
    pub(super) fn new(flags: &Flags) -> Result<Self, Problem> {
        let named = [
            ("--output", flags.output.as_deref()),
            ("--junit", flags.junit.as_deref()),
            ("--prometheus", flags.prometheus.as_deref()),
            ("--ocp", flags.ocp.as_deref()),
        ];
        let all = OutputFile::all(named)?;
        for ((flag, _), file) in named.iter().zip(&all) {
            let inputs =
                || flags.spec.iter().chain(flags.learn.iter().flatten()).map(PathBuf::as_path);
            file.iter().try_for_each(|file| refuse_inputs(file, flag, inputs()))?;
        }
        Ok(Self(all))
    }

    pub(super) fn main(&self) -> Option<&OutputFile> {
        self.0[0].as_ref()
    }

    /// The file of `-o`, if it can be written again and again.
    pub(super) fn for_drafts(&self) -> Option<&Path> {
        self.main().map(OutputFile::path).filter(|path| !files::is_stream(path))
    }

    /// One file's error does not cost the others.
    pub(super) fn save(&self, check: &Check) -> Result<(), Problem> {
        let ocp = |check: &Check| {
            let words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
            to_ocp(check, &words.collect::<Vec<_>>().join(" "))
        };
        let renderers: [fn(&Check) -> String; 4] = [to_json, to_junit, to_metrics, ocp];
        let files = self.0.iter().zip(renderers);
        let saved: Vec<_> =
            files.filter_map(|(file, render)| Some(file.as_ref()?.save(&render(check)))).collect();
        saved.into_iter().collect()
    }
}

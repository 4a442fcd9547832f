//! Turns the user's words into each rank's command line.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use accelkit_os::{Launcher, files};

use super::ending::Ending;

const RUN_PATH: &str =
    "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')";

/// What the first word is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interpretation {
    /// A script if it is named like one and cannot run by itself, and else a program.
    Guess,
    Program,
    Module,
    /// A script for `runpy.run_path`.
    RunPath,
}

#[derive(Clone, Debug)]
pub struct Entrypoint {
    words: Vec<OsString>,
    /// The script, if Python is to run one.
    script: Option<PathBuf>,
    /// A plain command's `${local_rank}` may be a shell's own variable.
    has_macros: bool,
    python: PathBuf,
}

impl Entrypoint {
    /// `words` is not empty.
    pub fn new(words: &[OsString], interpretation: Interpretation, launcher: &Launcher) -> Self {
        let named = std::env::var_os("PYTHON_EXEC").filter(|it| !it.is_empty());
        let (python, first) =
            (named.map_or_else(|| launcher.interpreter(), PathBuf::from), Path::new(&words[0]));
        let (options, is_script): (&[&str], _) = match interpretation {
            Interpretation::Module => (&["-u", "-m"], false),
            Interpretation::RunPath => (&["-u", "-c", RUN_PATH], true),
            Interpretation::Guess if needs_python(first) => (&["-u"], true),
            Interpretation::Guess | Interpretation::Program => {
                return Self {
                    words: words.to_vec(),
                    script: None,
                    has_macros: interpretation == Interpretation::Program,
                    python: if is_python(first) { first.into() } else { python },
                };
            }
        };
        let before = [python.clone().into()].into_iter().chain(options.iter().map(OsString::from));
        let words = before.chain(words.iter().cloned()).collect();
        Self { words, script: is_script.then(|| first.into()), has_macros: true, python }
    }

    /// The interpreter that is likeliest to have the ranks' torch.
    pub(super) fn python(&self) -> &Path {
        &self.python
    }

    pub(super) fn program(&self) -> &OsStr {
        &self.words[0]
    }

    /// A script that is missing would otherwise fail in every rank, and be restarted.
    pub(super) fn find_script(&self) -> Result<(), Ending> {
        let Some(script) = &self.script else { return Ok(()) };
        script.metadata().map(drop).map_err(|it| Ending::not_started(script.as_os_str(), &it))
    }

    pub(super) fn command(&self, local_rank: usize) -> Command {
        let expand = |word: &OsString| match word.to_str().filter(|_| self.has_macros) {
            Some(text) => text.replace("${local_rank}", &local_rank.to_string()).into(),
            None => word.clone(),
        };
        let mut command = Command::new(self.program());
        command.args(self.words[1..].iter().map(expand));
        command
    }
}

fn is_python(program: &Path) -> bool {
    let version = program.file_name().and_then(|name| name.to_str()?.strip_prefix("python"));
    version.is_some_and(|it| it.is_empty() || it.starts_with('3'))
}

fn needs_python(word: &Path) -> bool {
    let runs_by_itself = |path: PathBuf| {
        let mut start = [0; 2];
        path.metadata().is_ok_and(|it| files::is_executable(&it))
            && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && start == *b"#!"
    };
    let folders = match word.as_os_str().as_encoded_bytes().contains(&b'/') {
        true => vec![PathBuf::new()],
        false => std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect(),
    };
    word.extension().is_some_and(|it| ["py", "pyc", "pyz"].iter().any(|known| it == *known))
        && !folders.into_iter().map(|folder| folder.join(word)).any(runs_by_itself)
}

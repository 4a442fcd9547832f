//! The command that starts our own children, and the environment that they get.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::PathBuf;
use std::process::Command;

use accelkit_model::EnvChange;

use crate::system::{Limit, start};
use crate::{Child, log, recording};

/// How to start a child. The child's role is appended as the last argument.
#[derive(Clone, Debug)]
pub struct Launcher {
    program: PathBuf,
    args: Vec<OsString>,
    /// The Python that we run in.
    interpreter: Option<PathBuf>,
}

impl Launcher {
    pub fn new(program: impl Into<PathBuf>, args: &[impl AsRef<OsStr>]) -> Self {
        Self {
            program: program.into(),
            args: args.iter().map(OsString::from).collect(),
            interpreter: None,
        }
    }

    pub fn python(interpreter: impl Into<PathBuf>, args: &[impl AsRef<OsStr>]) -> Self {
        let interpreter = interpreter.into();
        Self::new(&interpreter, args).within(interpreter)
    }

    /// Names the Python that we run in, where the program is another.
    pub fn within(self, interpreter: PathBuf) -> Self {
        Self { interpreter: Some(interpreter), ..self }
    }

    pub fn python_module(&self, name: &str) -> Self {
        self.python_code(&format!("__import__('runpy').run_module('{name}', {{}}, '__main__')"))
    }

    /// Our own, or else the one on `PATH`.
    pub fn interpreter(&self) -> PathBuf {
        self.interpreter.clone().unwrap_or_else(|| start::PYTHON.into())
    }

    /// Runs in [the interpreter](Self::interpreter), and imports nothing from the current folder.
    pub fn python_code(&self, code: &str) -> Self {
        let prologue = start::PYTHON_PROLOGUE;
        let code = format!("import sys; sys.path[:] = filter(None, sys.path)\n{prologue}{code}");
        Self::python(self.interpreter(), &["-c", &code])
    }

    /// Starts children from the running executable.
    pub fn current_exe(args: &[&str]) -> Self {
        Self::new(start::own_program(), args)
    }

    pub fn spawn(&self, role: &str, env: &EnvChange) -> io::Result<Child> {
        let mut command = Command::new(&self.program);
        command.args(&self.args).arg(role);
        start::prepare(&mut command);
        command.env(log::VARIABLE, log::filter().unwrap_or_default());
        command.env(recording::VARIABLE, if recording::is_on() { "1" } else { "" });
        env.apply_to(&mut command);
        tracing::debug!("starting a child for {role:?}, with {env:?}");
        Child::spawn(command).map_err(|error| match Limit::behind(&error) {
            Some(limit) => {
                let remedy = limit.remedy();
                io::Error::new(error.kind(), format!("{error}. {}", remedy.trim_end_matches('.')))
            }
            None => error,
        })
    }
}

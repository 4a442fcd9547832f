//! What a worker, or a tool that we run, is started with.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use crate::descriptor::OwnedFd;

#[derive(Debug)]
pub struct Invocation<'a> {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    /// It has no others.
    pub variables: HashMap<OsString, OsString>,
    /// Without one, it works in ours.
    pub folder: Option<PathBuf>,
    /// It gets a socket back from [`standard_input`](crate::descriptor::standard_input). Without
    /// one, its input is empty.
    pub input: Option<&'a OwnedFd>,
    /// Its standard output and error. Without them, it has ours.
    pub output: Option<[&'a OwnedFd; 2]>,
}

impl Invocation<'_> {
    pub(crate) fn without_streams(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).env_clear().envs(&self.variables);
        self.folder.iter().for_each(|it| _ = command.current_dir(it));
        command
    }
}

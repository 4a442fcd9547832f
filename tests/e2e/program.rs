//! Runs the program as a user would, on a machine that has only what a test gives it.

use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_accelkit");
/// Far beyond anything that a test waits for. It only keeps a broken build from hanging the suite.
const PATIENCE: Duration = Duration::from_secs(60);

/// An environment with no GPU and no OpenCL runtime, and a folder to work in.
#[derive(Clone)]
pub struct Host {
    folder: Rc<TempDir>,
    variables: Vec<(String, std::ffi::OsString)>,
    confined: bool,
}

impl Host {
    pub fn new() -> Self {
        let host = Self {
            folder: Rc::new(tempfile::tempdir().unwrap()),
            variables: Vec::new(),
            confined: false,
        };
        let root = host.path("root");
        std::fs::create_dir(&root).unwrap();
        let (machine, state) = (host.path("machine"), host.path("state"));
        host.with("ACCELKIT_SYSROOT", &root)
            .with("SIM_MACHINE", machine)
            .with("XDG_STATE_HOME", state)
            .with("OCL_ICD_VENDORS", &root)
            .with("PATH", "/usr/bin:/bin")
            .with("POCL_CACHE_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("pocl"))
    }

    pub fn with(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.to_owned(), value.as_ref().to_owned()));
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.variables.retain(|variable| variable.0 != name);
        self
    }

    /// For NVIDIA's real libraries, which as root would leave a device node on this machine.
    pub fn confined(self) -> Self {
        Self { confined: true, ..self }
    }

    /// Adds a folder to the loader's path.
    pub fn with_library(self, folder: impl AsRef<Path>) -> Self {
        let earlier = self.variables.iter().rfind(|variable| variable.0 == "LD_LIBRARY_PATH");
        let folders = earlier.into_iter().flat_map(|variable| std::env::split_paths(&variable.1));
        let joined = std::env::join_paths(folders.chain([folder.as_ref().to_owned()])).unwrap();
        self.with("LD_LIBRARY_PATH", joined)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read_json(&self, name: &str) -> Option<Value> {
        Some(serde_json::from_slice(&std::fs::read(self.path(name)).ok()?).unwrap())
    }

    /// Any program, in this environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.variables.iter().cloned()).current_dir(self.folder.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn start(&self, line: &str) -> Running {
        let mut command = self.command(if self.confined { "unshare" } else { BINARY });
        command.args(self.confined.then_some(["--user", BINARY]).into_iter().flatten());
        Running(command.args(line.split_whitespace()).spawn().unwrap())
    }

    pub fn run(&self, line: &str) -> Ended {
        self.start(line).end()
    }

    /// Runs with `--json`, expecting this exit status.
    #[track_caller]
    pub fn json(&self, line: &str, status: i32) -> Value {
        self.run(&format!("{line} --json")).expect(status).json()
    }
}

pub struct Running(pub Child);

impl Running {
    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    pub fn children(&self) -> Vec<u32> {
        let pids = std::fs::read_dir("/proc").unwrap().flatten();
        let pids = pids.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        pids.filter(|&pid| status_of(pid).is_some_and(|(_, parent)| parent == self.pid())).collect()
    }

    pub fn end(mut self) -> Ended {
        fn collect(pipe: Option<impl Read + Send + 'static>) -> std::thread::JoinHandle<String> {
            std::thread::spawn(|| {
                pipe.map_or_else(String::new, |it| std::io::read_to_string(it).unwrap())
            })
        }
        let (out, err) = (collect(self.0.stdout.take()), collect(self.0.stderr.take()));
        let status = until("the program ends", || self.0.try_wait().unwrap());
        Ended { status: status.code(), out: out.join().unwrap(), err: err.join().unwrap() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[derive(Debug)]
pub struct Ended {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Ended {
    #[track_caller]
    pub fn expect(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "\n{}\n{}", self.out, self.err);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

pub fn case_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/cases").join(name)
}

/// One field of each object in an array. A dot leads into an inner object.
pub fn column(array: &Value, field: &str) -> Value {
    let pointer = format!("/{}", field.replace('.', "/"));
    let cell =
        |item: &Value| item.pointer(&pointer).unwrap_or_else(|| panic!("{field}: {item}")).clone();
    array.as_array().unwrap().iter().map(cell).collect()
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    for word in words {
        assert!(text.contains(word), "no {word:?} in:\n{text}");
    }
}

#[track_caller]
pub fn until<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// A process's state letter and its parent.
pub fn status_of(pid: u32) -> Option<(char, u32)> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.chars().next()?, fields.next()?.parse().ok()?))
}

pub fn is_gone(pid: u32) -> bool {
    status_of(pid).is_none_or(|(state, _)| state == 'Z')
}

//! The child that runs torch's elastic agent, in `agent.py`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use accelkit_model::{Code, EnvChange, Logged, Problem, io_cause, printable};
use accelkit_os::{Child, Event, Launcher};
use serde::{Deserialize, Serialize};

use super::ending::{BAD_REQUEST, Ending, FAILED};
use crate::cluster::Round;

const SOURCE: &str = include_str!("agent.py");
/// A scheduler may signal every process, and the ranks may then need the agent's store to save.
/// The source is read unbuffered, since the agent reads the rest through another descriptor.
const BOOTSTRAP: &str = "import json, signal
for it in signal.Signals:
    if it.name in ('SIGINT', 'SIGTERM', 'SIGHUP'): signal.signal(it, signal.SIG_IGN)
exec(compile(json.loads(sys.stdin.buffer.raw.readline()), 'agent.py', 'exec'))";

/// How nodes find each other, in torch's terms.
#[derive(Clone, Debug, Serialize)]
pub struct Rendezvous {
    pub backend: String,
    pub endpoint: String,
    pub min_nodes: u32,
    pub max_nodes: u32,
    pub config: BTreeMap<String, String>,
    pub local_address: Option<String>,
    /// This node's rank and node 0's address, where the user and not torch has ordered the nodes.
    pub fixed_rank: Option<(u32, String)>,
    pub monitor_seconds: f64,
    pub exit_barrier_seconds: f64,
    pub event_log_handler: String,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum ToAgent<'a> {
    Join {
        rendezvous: &'a Rendezvous,
        run_id: &'a str,
        role: &'a str,
        ranks: usize,
        max_restarts: u32,
    },
    Succeeded,
    Failed {
        local_rank: usize,
        pid: u32,
        status: u8,
    },
    Stopped,
    /// In place of `Stopped`: the job cannot go on, so the other nodes need not wait for this one.
    Close,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum FromAgent {
    Start(Round),
    Stop,
    Finished { took_part: bool },
    Log { line: String },
    NoTorch { cause: String },
    Failed { cause: String },
}

#[derive(Debug)]
pub(super) enum Order {
    Start(Round),
    /// To be answered with [`ToAgent::Stopped`], once the ranks may start again.
    Stop,
    Finish {
        took_part: bool,
    },
}

#[derive(Debug)]
pub(super) struct Agent {
    child: Child,
    python: PathBuf,
    /// It is given again until it has been taken.
    next: Option<Result<Order, Ending>>,
}

impl Agent {
    pub fn start(python: PathBuf, join: &ToAgent<'_>) -> Result<Self, Ending> {
        let launcher = Launcher::python(&python, &[] as &[&str]).python_code(BOOTSTRAP);
        let child = launcher.spawn("agent", &EnvChange::default());
        let mut child = child.map_err(|error| no_torch(&python, &io_cause(&error)))?;
        child.send(&SOURCE).logged();
        let mut agent = Self { child, python, next: None };
        agent.tell(join);
        Ok(agent)
    }

    /// An agent that has ended is found out by [`Self::peek`].
    pub fn tell(&mut self, message: &ToAgent<'_>) {
        self.child.send(message).logged();
    }

    /// Waits at most `time`. What torch logs meanwhile goes to `log`.
    pub fn peek(&mut self, time: Duration, log: impl Fn(&str)) -> Option<&Result<Order, Ending>> {
        while self.next.is_none() {
            self.next = Some(match self.child.next_event_within(time)? {
                Event::Message(FromAgent::Log { line }) => {
                    log(&line);
                    continue;
                }
                Event::Message(FromAgent::Start(round)) => Ok(Order::Start(round)),
                Event::Message(FromAgent::Stop) => Ok(Order::Stop),
                Event::Message(FromAgent::Finished { took_part }) => {
                    Ok(Order::Finish { took_part })
                }
                Event::Message(FromAgent::NoTorch { cause }) => Err(no_torch(&self.python, &cause)),
                Event::Message(FromAgent::Failed { cause }) => Err(failed(
                    format!("the rendezvous failed: {cause}"),
                    "See what the other nodes printed, and check --rdzv-endpoint and --nnodes.",
                )),
                Event::Garbled(cause) => Err(self.crashed(&format!("sent nonsense ({cause})"))),
                Event::Exited(exit) => Err(self.crashed(&exit.to_string())),
            });
        }
        self.next.as_ref()
    }

    pub fn take(&mut self) -> Option<Result<Order, Ending>> {
        self.next.take()
    }

    fn crashed(&self, how: &str) -> Ending {
        let output = self.child.output();
        let last = output.lines().last().map(|line| format!(": {}", printable(line.as_bytes())));
        let message = format!("torch's elastic agent {how}{}", last.unwrap_or_default());
        failed(message, "Run it again with -vv, which shows all that it prints.")
    }
}

fn failed(message: String, remedy: &str) -> Ending {
    Ending::new(FAILED, Problem::new(Code::LauncherFailed, message, remedy))
}

fn no_torch(python: &std::path::Path, cause: &str) -> Ending {
    let message = format!(
        "a rendezvous, or a restart over several nodes, needs torch's elastic agent, which {} cannot run: {cause}",
        python.display()
    );
    let remedy =
        "Install torch there (`pip install torch`), or set PYTHON_EXEC to a Python that has it.";
    Ending::new(BAD_REQUEST, Problem::new(Code::NoTorch, message, remedy))
}

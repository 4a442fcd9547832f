//! Users' commands that run side by side under a [supervisor](super::keep).

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{ChildStderr, ChildStdout, Command, Stdio};

use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};

use super::forwarding::{Forwarding, Group};
use super::job_signals::release_job_signals;
use super::lifeline::Lifeline;
use super::supervisor::{Front, TICK, children, end_children_but, is_readable, reap_but};
use super::{JobSignal, Signals, affinity};
use crate::Exit;

#[derive(Debug)]
pub struct RankProcesses {
    members: Vec<Member>,
    /// The supervisor's own children, such as probes, which their owners collect.
    spared: Vec<Pid>,
    forwarding: Option<Forwarding<Reach>>,
}

/// Who gets a signal that is passed on to a rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Its children, such as a data loader's, may have no handler for it.
    Process,
    Group,
}

#[derive(Debug)]
struct Member {
    pid: Pid,
    pidfd: Option<OwnedFd>,
    running: bool,
    /// For when the front and the supervisor are killed together.
    _lifeline: Lifeline,
}

impl RankProcesses {
    /// The children that this process has now are left alone.
    pub fn beside_other_children() -> Self {
        Self { members: Vec::new(), spared: children(), forwarding: None }
    }

    /// Starts a command in a process group of its own, on whichever of `processors` it may use.
    pub fn start(
        &mut self,
        mut command: Command,
        processors: &[usize],
    ) -> io::Result<(ChildStdout, ChildStderr)> {
        let (lifeline, allowed) = (Lifeline::attach(&mut command)?, affinity::among(processors));
        let settle = move || {
            allowed.iter().for_each(|it| _ = rustix::thread::sched_setaffinity(None, it));
            // SAFETY: restores the default action.
            unsafe { libc::signal(libc::SIGTTOU, libc::SIG_DFL) };
            release_job_signals();
            Ok(())
        };
        // SAFETY: `settle` makes only async-signal-safe calls and does not allocate.
        unsafe { command.pre_exec(settle) };
        #[allow(clippy::zombie_processes, reason = "`next_exits` collects it")]
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let pid = Pid::from_child(&child);
        let pidfd = pidfd_open(pid, PidfdFlags::empty()).ok();
        self.members.push(Member { pid, pidfd, running: true, _lifeline: lifeline });
        Ok(child.stdout.take().zip(child.stderr.take()).expect("both are piped"))
    }

    /// By its order of starting.
    pub fn pid(&self, member: usize) -> u32 {
        self.members[member].pid.as_raw_pid() as u32
    }

    fn running(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.running)
    }

    pub fn is_running(&self) -> bool {
        self.running().next().is_some()
    }

    fn forwarding(&mut self) -> &mut Forwarding<Reach> {
        self.forwarding.get_or_insert_with(|| Forwarding::start(Group::Separate))
    }

    /// Waits for a moment, and returns the members that have ended, by their order of starting.
    pub fn next_exits(&mut self, front: &Front, signals: &Signals) -> Vec<(usize, Exit)> {
        let time = self.forwarding().next_in().map_or(TICK, |next| next.min(TICK));
        let pidfds = self.running().filter_map(|member| member.pidfd.as_ref().map(AsFd::as_fd));
        is_readable(pidfds.chain([front.descriptor()]), time);
        for due in self.forwarding().take_due().into_iter().filter(|due| !due.was_broadcast) {
            let sign = if due.target == Reach::Group { -1 } else { 1 };
            self.running().for_each(|member| due.signal.send(sign * member.pid.as_raw_pid()));
        }
        if signals.take_suspension() {
            // The supervisor itself stays awake, to see the front's death.
            self.signal(Signal::STOP);
            while !signals.take_continuation() && !front.is_gone() {
                is_readable([front.descriptor()], TICK);
            }
            self.signal(Signal::CONT);
        }
        let place = |(pid, exit)| {
            let at = self.members.iter().position(|member| member.running && member.pid == pid)?;
            self.members[at].running = false;
            Some((at, exit))
        };
        reap_but(&self.spared).into_iter().filter_map(place).collect()
    }

    /// It is sent from [`Self::next_exits`], unless its sender has signalled the members too.
    pub fn pass_on(&mut self, signal: JobSignal, reach: Reach) {
        self.forwarding().push(signal, reach);
    }

    pub fn has_signals_to_pass_on(&self) -> bool {
        self.forwarding.as_ref().is_some_and(|it| it.next_in().is_some())
    }

    /// Sends each running member's group SIGTERM.
    pub fn ask_to_end(&self) {
        self.signal(Signal::TERM);
    }

    /// Kills the members and all their descendants. Returns whether every one has died.
    pub fn end(mut self) -> bool {
        self.forwarding = None;
        end_children_but(&self.spared)
    }

    fn signal(&self, signal: Signal) {
        self.running().for_each(|member| _ = kill_process_group(member.pid, signal));
    }
}

//! A process whose descendants all end with it, even those that leave its process group.
//!
//! The caller splits in two. The front keeps the pid that the user knows, and only passes signals on.
//! The supervisor does the work, and sees at once when the front is killed. Both adopt orphans, so
//! whichever outlives the other finds every descendant among its own children.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use accelkit_model::Logged;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, getpid, kill_process, set_child_subreaper,
    setpgid, waitid, waitpid,
};

use super::job_signals::SignalReader;
use super::{JobSignal, Signals};
use crate::Exit;
use crate::Parent;

/// A signal that comes just before a wait is seen this much later.
pub(crate) const TICK: Duration = Duration::from_millis(100);
/// A process stuck in a driver call may never die, so it is waited for only this long.
const SWEEP_DEADLINE: Duration = Duration::from_secs(5);
/// A thread is listed for a moment after it has been joined.
const THREAD_EXIT: Duration = Duration::from_secs(2);
/// A signal that reaches both processes within this time was sent once.
const PAIRING: Duration = Duration::from_secs(2);

/// The status of [`Parent::leave_on_panic`]. A rank may have it too, and a sweep then finds nothing.
const PANIC: i32 = 101;

/// The supervisor's view of the front.
#[derive(Debug)]
pub struct Front {
    alive: OwnedFd,
    /// A byte for each job signal that the front gets.
    relayed: OwnedFd,
    direct: SignalReader,
    /// When each signal last came, and how many more of it came through the front than directly.
    surplus: RefCell<HashMap<JobSignal, (Instant, i32)>>,
}

impl Front {
    /// The [held](super::hold_job_signals) signals that have come. One that reached both the front and
    /// the supervisor counts once.
    pub fn take_signals(&self) -> Vec<JobSignal> {
        let relayed = std::iter::from_fn(|| {
            let mut byte = [0];
            (rustix::io::read(&self.relayed, &mut byte) == Ok(1)).then(|| JobSignal(byte[0].into()))
        });
        let mut known = self.surplus.borrow_mut();
        known.retain(|_, (last, _)| last.elapsed() < PAIRING);
        let is_new = |(signal, step): &(JobSignal, i32)| {
            let surplus = known.get(signal).map_or(0, |(_, surplus)| *surplus) + step;
            known.insert(*signal, (Instant::now(), surplus));
            surplus.signum() == *step
        };
        let both = relayed.map(|it| (it, 1)).chain(self.direct.take().map(|it| (it, -1)));
        both.filter(is_new).map(|(signal, _)| signal).collect()
    }

    pub fn is_gone(&self) -> bool {
        is_readable([self.alive.as_fd()], Duration::ZERO)
    }

    pub(crate) fn descriptor(&self) -> BorrowedFd<'_> {
        self.alive.as_fd()
    }
}

/// Sleeps until one is readable or closed, a signal arrives, or the time is up.
pub(crate) fn is_readable<'a>(
    all: impl IntoIterator<Item = BorrowedFd<'a>>,
    time: Duration,
) -> bool {
    let mut watched: Vec<_> =
        all.into_iter().map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)).collect();
    poll(&mut watched, Timespec::try_from(time).ok().as_ref()).is_ok_and(|ready| ready > 0)
}

/// Runs `work` in the supervisor, which ends with the status that it returns. Fails if the process has
/// another thread. Children that it already has, such as a shell's `>(tee log)`, are left alone.
pub fn keep(signals: &Signals, work: impl FnOnce(&Front) -> u8) -> io::Result<Exit> {
    await_single_thread()?;
    let (front_reader, front_writer) = pipe_with(PipeFlags::CLOEXEC)?;
    let (supervisor_reader, supervisor_writer) = pipe_with(PipeFlags::CLOEXEC)?;
    let (relayed, relay_writer) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
    let direct = SignalReader::open()?;
    let relay = || {
        direct.take().for_each(|it| _ = rustix::io::write(&relay_writer, &[it.0 as u8]).logged());
    };
    // So that the supervisor knows of these before it starts anything.
    relay();
    let inherited = children();
    set_child_subreaper(Some(getpid()))?;
    // SAFETY: there is no other thread whose locks could be left held, and this one has started none.
    let supervisor = match unsafe { libc::fork() } {
        ..0 => return Err(io::Error::last_os_error()),
        pid => Pid::from_raw(pid),
    };
    let Some(supervisor) = supervisor else {
        drop((front_writer, supervisor_reader, relay_writer));
        Parent::leave_on_panic();
        // A kill of the front's whole group then spares the supervisor.
        let _ = (setpgid(None, None), set_child_subreaper(Some(getpid())));
        // SAFETY: ignoring a signal installs no code. From outside the terminal's group, a write
        // could otherwise stop the supervisor.
        unsafe { libc::signal(libc::SIGTTOU, libc::SIG_IGN) };
        let status =
            work(&Front { alive: front_reader, relayed, direct, surplus: RefCell::default() });
        end_children_but(&[]);
        Parent::leave(status.into())
    };
    drop(supervisor_writer);
    let tell = |signal| _ = kill_process(supervisor, signal);
    while !is_readable([supervisor_reader.as_fd()], Duration::ZERO) {
        is_readable([supervisor_reader.as_fd(), direct.as_fd()], TICK);
        relay();
        signals
            .take_interruption()
            .and_then(|it| Signal::from_named_raw(it.0))
            .into_iter()
            .for_each(tell);
        if signals.take_suspension() {
            tell(Signal::TSTP);
            let _ = signal_hook::low_level::raise(libc::SIGSTOP);
            tell(Signal::CONT);
        }
    }
    let ended = rustix::io::retry_on_intr(|| waitpid(Some(supervisor), WaitOptions::empty()));
    let exit = ended?.map_or(Exit::Unknown, |(_, status)| Exit::of(status));
    if exit.signal_name().is_some() || exit == Exit::Code(PANIC) {
        end_children_but(&inherited);
    }
    Ok(exit)
}

fn await_single_thread() -> io::Result<()> {
    let start = Instant::now();
    while std::fs::read_dir("/proc/self/task")?.count() > 1 {
        if start.elapsed() > THREAD_EXIT {
            return Err(io::Error::other("the process has other threads, so it cannot fork"));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

/// Collects each child that has ended, adopted ones included.
pub(crate) fn reap_but(spared: &[Pid]) -> Vec<(Pid, Exit)> {
    let collect = |pid| {
        waitpid(Some(pid), WaitOptions::NOHANG).ok()?.map(|(pid, status)| (pid, Exit::of(status)))
    };
    let mut ended = Vec::new();
    while let Some(pid) = next_ended() {
        if spared.contains(&pid) {
            // It hides the others for as long as its owner leaves it.
            let others = children().into_iter().filter(|child| !spared.contains(child));
            ended.extend(others.filter_map(collect));
            break;
        }
        let Some(exit) = collect(pid) else { break };
        ended.push(exit);
    }
    ended
}

/// A child that has ended, which stays to be collected.
fn next_ended() -> Option<Pid> {
    // SAFETY: all zeros is a valid `siginfo_t`, whose pid stays 0 unless a child has ended.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_ALL, 0, &mut info, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT);
        Pid::from_raw(info.si_pid())
    }
}

/// Kills children until only those that are spared are left, and returns whether it came to that. Only
/// children are signalled, because their pids cannot pass to strangers, and each death makes children
/// of the next generation.
pub(crate) fn end_children_but(spared: &[Pid]) -> bool {
    let (start, mut empty_looks) = (Instant::now(), 0);
    let any = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    // One look can miss a child that is adopted meanwhile.
    while waitid(WaitId::All, any).is_ok() && empty_looks < 2 {
        let mut doomed = children();
        doomed.retain(|child| !spared.contains(child));
        empty_looks = if doomed.is_empty() { empty_looks + 1 } else { 0 };
        doomed.iter().for_each(|child| _ = kill_process(*child, Signal::KILL));
        if !doomed.is_empty() && start.elapsed() > SWEEP_DEADLINE {
            return false;
        }
        std::thread::sleep(Duration::from_millis(1));
        reap_but(spared);
    }
    true
}

pub(crate) fn children() -> Vec<Pid> {
    let own = std::process::id().to_string();
    let child = |entry: std::fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        (String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(1)? == own)
            .then_some(pid)
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}

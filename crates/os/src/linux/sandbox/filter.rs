//! The seccomp filters. The kernel runs them all, and the strictest answer holds.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::c_long;
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::files::{GUARDS_UNIX_SOCKETS, SCOPES_SIGNALS};
use super::syscalls::{ALLOWED, REFUSED, legacy};
use crate::sandbox_policy::Policy;

/// Stand for the child's number and its group's, which are put in once they are known.
const OWN_PID: i32 = 0x7ACC_E1D0;
const OWN_GROUP: i32 = -OWN_PID;
/// Stands for the action of asking the parent, which the crate lacks.
const ASK: SeccompAction = SeccompAction::Trace(0);

/// From `asm-generic/fcntl.h` and `linux/net.h`.
const F_SETOWN_EX: i32 = 15;
const SOCK_TYPE_MASK: u64 = 0xF;
/// The families of `ioctl` that change a file through a descriptor that only reads it, or that
/// concern network interfaces and a socket's owner.
const IOCTL_FAMILIES: [u8; 6] = [b'f', b'v', b'X', b'r', 0x94, 0x89];

/// An argument's position, and what holds of its low 32 bits, which are all that these calls read.
type Condition = (u8, SeccompCmpOp, i32);
/// A call matches if all the conditions of one of its rows hold.
type Row = (c_long, Vec<Condition>);

pub(super) fn missing() -> Option<String> {
    let action = libc::SECCOMP_RET_USER_NOTIF;
    // SAFETY: the kernel only reads the action.
    let answer = unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_GET_ACTION_AVAIL, 0, &raw const action)
    };
    let error = io::Error::last_os_error();
    (answer < 0)
        .then(|| format!("seccomp is not in this kernel, or a container withholds it ({error})"))
}

fn always(calls: &[c_long]) -> impl Iterator<Item = Row> {
    calls.iter().map(|&call| (call, Vec::new()))
}

fn compile(
    rows: impl IntoIterator<Item = Row>,
    matched: SeccompAction,
    otherwise: SeccompAction,
) -> Result<BpfProgram, BackendError> {
    let mut rules = BTreeMap::<_, Vec<_>>::new();
    for (call, conditions) in rows {
        let rules = rules.entry(call).or_default();
        let condition = |(at, test, value): Condition| {
            SeccompCondition::new(at, SeccompCmpArgLen::Dword, test, u64::from(value as u32))
        };
        if !conditions.is_empty() {
            let conditions = conditions.into_iter().map(condition).collect::<Result<_, _>>()?;
            rules.push(SeccompRule::new(conditions)?);
        }
    }
    SeccompFilter::new(rules, otherwise, matched, std::env::consts::ARCH.try_into()?)?.try_into()
}

/// Ways to reach other processes, the terminal or files that Landlock does not see.
fn escapes() -> Vec<Row> {
    let mut rows: Vec<Row> = always(REFUSED).chain(always(legacy::REFUSED)).collect();
    let flags = [
        libc::CLONE_NEWUSER,
        libc::CLONE_NEWNS,
        libc::CLONE_NEWPID,
        libc::CLONE_NEWNET,
        libc::CLONE_PARENT,
    ];
    rows.extend(flags.map(|flag| (libc::SYS_clone, vec![(0, MaskedEq(flag as u64), flag)])));
    // Lowering another's limit of processor time would kill it.
    let on_a_process = [
        libc::SYS_prlimit64,
        libc::SYS_sched_setparam,
        libc::SYS_sched_setscheduler,
        libc::SYS_sched_setattr,
    ];
    rows.extend(on_a_process.map(|call| (call, vec![(0, Ne, 0)])));
    rows.extend([0, 1].map(|at| (libc::SYS_setpriority, vec![(at, Ne, 0)])));
    let commands = [libc::F_SETOWN, F_SETOWN_EX, libc::F_SETLEASE, libc::F_NOTIFY];
    rows.extend(commands.map(|command| (libc::SYS_fcntl, vec![(1, Eq, command)])));
    let terminal = [libc::TIOCSTI, libc::TIOCLINUX, libc::TIOCSPGRP];
    rows.extend(terminal.map(|command| (libc::SYS_ioctl, vec![(1, Eq, command as i32)])));
    let family = |family| (libc::SYS_ioctl, vec![(1, MaskedEq(0xFF00), i32::from(family) << 8)]);
    rows.extend(IOCTL_FAMILIES.map(family));
    // Closing such a socket would block whoever had been sent it.
    rows.push((libc::SYS_setsockopt, vec![(1, Eq, libc::SOL_SOCKET), (2, Eq, libc::SO_LINGER)]));
    rows
}

fn sockets(version: i32, has_network: bool) -> Vec<Row> {
    let mut families = Vec::new();
    // CUDA does not start without one. Without `connect` and `accept` it leads nowhere.
    if !has_network || version >= GUARDS_UNIX_SOCKETS {
        families.push(libc::AF_UNIX);
    }
    if has_network {
        families.extend([libc::AF_INET, libc::AF_INET6]);
    }
    let mut rows = vec![
        (libc::SYS_socket, families.into_iter().map(|family| (0, Ne, family)).collect()),
        (libc::SYS_socketpair, vec![(0, Ne, libc::AF_UNIX)]),
    ];
    // These send to any name without connecting.
    for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
        let conditions = vec![(0, Eq, libc::AF_UNIX), (1, MaskedEq(SOCK_TYPE_MASK), kind)];
        rows.extend([libc::SYS_socket, libc::SYS_socketpair].map(|it| (it, conditions.clone())));
    }
    if !has_network {
        rows.extend(always(&[libc::SYS_connect, libc::SYS_accept, libc::SYS_accept4]));
    }
    rows
}

/// Where Landlock does not confine them, signals may go only to the worker and to its whole group.
fn signals() -> Vec<Row> {
    let mut rows: Vec<Row> = always(&[libc::SYS_tkill, libc::SYS_pidfd_send_signal]).collect();
    rows.push((libc::SYS_kill, [0, OWN_PID, OWN_GROUP].map(|pid| (0, Ne, pid)).into()));
    let to_a_process = [libc::SYS_tgkill, libc::SYS_rt_sigqueueinfo, libc::SYS_rt_tgsigqueueinfo];
    rows.extend(to_a_process.map(|call| (call, vec![(0, Ne, OWN_PID)])));
    rows
}

pub(super) struct Filters {
    forks: Option<BpfProgram>,
    refused: BpfProgram,
    known: BpfProgram,
}

impl Filters {
    pub(super) fn new(version: i32, policy: &Policy) -> Result<Self, BackendError> {
        let error = |number: i32| SeccompAction::Errno(number as u32);
        let mut refused = [escapes(), sockets(version, policy.network)].concat();
        if version < SCOPES_SIGNALS {
            refused.extend(signals());
        }
        // `clone3` is not among them, because a filter cannot read its flags. libc then uses `clone`.
        let known = [ALLOWED, REFUSED, legacy::ALLOWED, legacy::REFUSED].concat();
        let no_thread = (libc::SYS_clone, vec![(0, MaskedEq(libc::CLONE_THREAD as u64), 0)]);
        let mut forks =
            compile(always(legacy::FORKS).chain([no_thread]), ASK, SeccompAction::Allow)?;
        replace(&mut forks, ASK.into(), libc::SECCOMP_RET_USER_NOTIF);
        Ok(Self {
            forks: policy.caps.is_any().then_some(forks),
            refused: compile(refused, error(libc::EPERM), SeccompAction::Allow)?,
            known: compile(always(&known), SeccompAction::Allow, error(libc::ENOSYS))?,
        })
    }

    /// In the child. Returns the descriptor on which its forks ask for leave, if they must.
    pub(super) fn enter(&mut self) -> io::Result<Option<OwnedFd>> {
        let pid = rustix::process::getpid().as_raw_pid();
        replace(&mut self.refused, OWN_PID as u32, pid as u32);
        replace(&mut self.refused, OWN_GROUP as u32, -pid as u32);
        let listener = self.forks.as_ref().map(listen).transpose()?;
        // The last takes `seccomp` itself away.
        for program in [&self.refused, &self.known] {
            seccompiler::apply_filter(program).map_err(|_| io::Error::last_os_error())?;
        }
        Ok(listener)
    }
}

fn replace(program: &mut BpfProgram, from: u32, to: u32) {
    program.iter_mut().filter(|step| step.k == from).for_each(|step| step.k = to);
}

fn listen(program: &BpfProgram) -> io::Result<OwnedFd> {
    let filter = program.as_ptr().cast_mut().cast();
    let program = libc::sock_fprog { len: program.len() as u16, filter };
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the crate's steps have the kernel's layout, and the descriptor is new.
    unsafe {
        match libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &raw const program,
        ) {
            ..0 => Err(io::Error::last_os_error()),
            listener => Ok(OwnedFd::from_raw_fd(listener as i32)),
        }
    }
}

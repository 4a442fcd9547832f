//! Confines a child with Landlock and seccomp, from before its program starts. It needs no privilege.
//!
//! Landlock decides which files open, and keeps tracing and signals inside. Seccomp removes the system
//! calls that would go around that, and asks the parent about each fork where there are caps.

mod caps;
mod files;
mod filter;
mod syscalls;

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs};

use self::files::Ruleset;
use self::filter::Filters;
use super::lifeline::arm;
use super::packet::{self, Arrival};
use super::resident::command_for;
use super::{Private, Resident};
pub use crate::sandbox_policy::{Access, Caps, Policy};
use crate::{Exit, Invocation};

/// What this kernel lacks for a sandbox, if anything.
pub fn missing() -> Option<String> {
    files::version().err().or_else(filter::missing)
}

/// A confined child. Dropping this kills it and its descendants, which cannot leave its group.
#[derive(Debug)]
pub struct Sandboxed {
    pub resident: Resident,
    /// Either end raises SIGKILL in the group when the other closes. A child could disarm the usual
    /// lifeline, of which it holds one end.
    _lifeline: [Private; 2],
}

impl Sandboxed {
    /// As [`Resident::start`]. `exceeded` is told the bytes held, just before a kill for holding them.
    pub fn start(
        invocation: &Invocation<'_>,
        processors: &[usize],
        policy: &Policy,
        exceeded: impl FnOnce(u64) + Send + 'static,
        ended: impl FnOnce(Exit) + Send + 'static,
    ) -> io::Result<Self> {
        let version = files::version().map_err(io::Error::other)?;
        Self::start_with(version, command_for(invocation)?, processors, policy, exceeded, ended)
    }

    /// Uses no more of Landlock than this version has.
    fn start_with(
        version: i32,
        command: Command,
        processors: &[usize],
        policy: &Policy,
        exceeded: impl FnOnce(u64) + Send + 'static,
        ended: impl FnOnce(Exit) + Send + 'static,
    ) -> io::Result<Self> {
        let (ours, theirs) = packet::pair()?;
        let lifeline = <[OwnedFd; 2]>::from(packet::pair()?).map(Private::from);
        let mut entry = Entry {
            ruleset: Ruleset::new(version, policy)?,
            filters: Filters::new(version, policy).map_err(io::Error::other)?,
            memory: policy.caps.memory,
            lifeline: [
                lifeline[0].as_fd().try_clone_to_owned()?.into(),
                lifeline[1].as_fd().try_clone_to_owned()?.into(),
            ],
            parent: theirs,
        };
        // SAFETY: `enter` makes only async-signal-safe calls and does not allocate.
        let last = |command: &mut Command| _ = unsafe { command.pre_exec(move || entry.enter()) };
        let resident = Resident::start_with(command, processors, last, ended)?;
        if policy.caps.is_any() {
            let Arrival::Packet { descriptors: Some(mut sent), .. } =
                packet::receive(&ours, &mut [0])
            else {
                return Err(io::Error::other("its forks cannot be watched: raise `ulimit -n`"));
            };
            let listener = sent.pop().ok_or(io::ErrorKind::InvalidData)?;
            policy.caps.enforce(listener.into(), resident.pid(), resident.killer(), exceeded)?;
        }
        Ok(Self { resident, _lifeline: lifeline })
    }
}

/// All that the child needs between `fork` and `exec`, where it must not allocate.
struct Entry {
    ruleset: Ruleset,
    filters: Filters,
    memory: Option<u64>,
    lifeline: [Private; 2],
    parent: OwnedFd,
}

impl Entry {
    fn enter(&mut self) -> io::Result<()> {
        self.lifeline.iter().try_for_each(|end| arm(end.as_fd()))?;
        // SAFETY: it takes only integers, and closes nothing before the `exec`.
        let marked =
            unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
        if marked < 0 {
            return Err(io::Error::last_os_error());
        }
        // A dump would be handed to a program outside.
        lower(Resource::Core, 0)?;
        self.memory.map_or(Ok(()), |bytes| lower(Resource::Data, bytes))?;
        // With this, not even root regains capabilities by `exec`.
        set_no_new_privs(true)?;
        self.ruleset.enter()?;
        let none = CapabilitySet::empty();
        let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
        set_capabilities(None, sets)?;
        if let Some(listener) = self.filters.enter()? {
            packet::send(&self.parent, &[IoSlice::new(&[0])], &[listener.as_fd()])?;
        }
        Ok(())
    }
}

fn lower(resource: Resource, limit: u64) -> io::Result<()> {
    let limit = Some(getrlimit(resource).current.map_or(limit, |now| now.min(limit)));
    Ok(setrlimit(resource, Rlimit { current: limit, maximum: limit })?)
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;

    fn status_under(version: i32, script: &str) -> Exit {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]).stderr(std::process::Stdio::null());
        let grants = ["/usr", "/bin", "/lib", "/lib64"].map(|it| (it.into(), Access::Read)).into();
        let (policy, (ended, end)) = (Policy { grants, ..Policy::default() }, mpsc::channel());
        let ended = move |exit| ended.send(exit).unwrap();
        let _child = Sandboxed::start_with(version, command, &[], &policy, drop, ended).unwrap();
        end.recv_timeout(Duration::from_secs(60)).unwrap()
    }

    #[test]
    fn every_supported_version_of_landlock_keeps_signals_and_writes_inside() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let escapes =
            [format!("kill -0 {}", std::process::id()), format!("echo >{}", file.path().display())];
        for version in files::OLDEST..=files::version().unwrap().min(files::NEWEST) {
            assert_eq!(status_under(version, "kill -0 $$ && kill -0 0"), Exit::Code(0));
            for script in &escapes {
                assert!(Command::new("/bin/sh").args(["-c", script]).status().unwrap().success());
                assert!(matches!(status_under(version, script), Exit::Code(1 | 2)), "{script}");
            }
        }
    }
}

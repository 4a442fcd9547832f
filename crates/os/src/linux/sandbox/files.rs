//! The Landlock ruleset.

use std::io;
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, RulesetAttr,
    RulesetCreatedAttr, Scope,
};
use rustix::fs::{FileType, Mode, OFlags, fstat, open};
use rustix::io::Errno;

use crate::linux::kernel_release;
use crate::sandbox_policy::{Access, Policy};

/// Before this version, any file could be truncated.
pub(super) const OLDEST: i32 = 3;
pub(super) const SCOPES_SIGNALS: i32 = 6;
pub(super) const GUARDS_UNIX_SOCKETS: i32 = 9;
pub(super) const NEWEST: i32 = 9;

/// From `linux/landlock.h`.
const ASK_VERSION: u32 = 1;
const RULE_PATH_BENEATH: u32 = 1;

#[repr(C, packed)]
struct PathRule {
    rights: u64,
    folder: i32,
}

/// The kernel's version of Landlock, or why it will not do.
pub(super) fn version() -> Result<i32, String> {
    // SAFETY: with this flag the kernel reads no memory.
    let answer =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) };
    let error = io::Error::last_os_error();
    match answer as i32 {
        version @ OLDEST.. => Ok(version),
        version @ 0.. => Err(format!(
            "Linux {} has version {version} of Landlock, which cannot keep files from being truncated",
            kernel_release()
        )),
        _ if error.raw_os_error() == Some(libc::EOPNOTSUPP) => {
            Err("Landlock is switched off: the kernel's `lsm=` list lacks it".to_owned())
        }
        _ => Err(format!("Landlock is not in this kernel, or a container withholds it ({error})")),
    }
}

pub(super) struct Ruleset {
    rules: OwnedFd,
    names_threads: bool,
}

fn rights(access: Access, abi: ABI) -> BitFlags<AccessFs> {
    let for_devices = AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev;
    let wanted = match access {
        Access::List => AccessFs::ReadDir.into(),
        Access::Read => AccessFs::from_read(abi),
        Access::Write => AccessFs::from_all(abi) & !for_devices,
        Access::Device => AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::IoctlDev,
    };
    wanted & AccessFs::from_all(abi)
}

impl Ruleset {
    pub(super) fn new(version: i32, policy: &Policy) -> io::Result<Self> {
        let abi = ABI::from(version.min(NEWEST));
        let strict = landlock::Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let mut handled = strict.handle_access(AccessFs::from_all(abi));
        if version >= SCOPES_SIGNALS {
            handled = handled.and_then(|it| it.scope(Scope::from_all(abi)));
        }
        let mut rules = handled.and_then(landlock::Ruleset::create).map_err(io::Error::other)?;
        for (path, access) in &policy.grants {
            let file = match open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
                // What we cannot reach, the child could not either.
                Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => continue,
                opened => opened?,
            };
            let mut rights = rights(*access, abi);
            if !FileType::from_raw_mode(fstat(&file)?.st_mode).is_dir() {
                rights &= AccessFs::from_file(abi);
            }
            if !rights.is_empty() {
                let added = rules.add_rule(PathBeneath::new(file, rights));
                rules =
                    added.map_err(|it| io::Error::other(format!("{}: {it}", path.display())))?;
            }
        }
        let rules = Option::from(rules).ok_or(io::ErrorKind::Unsupported)?;
        Ok(Self { rules, names_threads: policy.names_threads })
    }

    /// In the child, since only there is `/proc/self` its own. The crate is not used here, because it
    /// does not promise not to allocate.
    pub(super) fn enter(&self) -> io::Result<()> {
        let check = |answer| if answer < 0 { Err(io::Error::last_os_error()) } else { Ok(()) };
        let own = [
            (c"/proc/self", AccessFs::ReadFile | AccessFs::ReadDir),
            (c"/proc/self/task", AccessFs::WriteFile | AccessFs::Truncate),
        ];
        let rules = self.rules.as_raw_fd();
        for (path, rights) in own.into_iter().take(1 + usize::from(self.names_threads)) {
            // It stays open. Otherwise procfs may drop the inode, and make one that no rule names.
            let folder = open(path, OFlags::PATH, Mode::empty())?.into_raw_fd();
            let rule = PathRule { rights: rights.bits(), folder };
            // SAFETY: the rule has the kernel's layout, and outlives the call.
            check(unsafe {
                libc::syscall(
                    libc::SYS_landlock_add_rule,
                    rules,
                    RULE_PATH_BENEATH,
                    &raw const rule,
                    0,
                )
            })?;
        }
        // SAFETY: it takes only integers.
        check(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, rules, 0) })
    }
}

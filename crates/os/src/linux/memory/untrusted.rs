//! Checks on a descriptor from a process that is not trusted.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use rustix::fs::{fcntl_get_seals, fstat, fstatfs};
use rustix::param::page_size;

use super::mapping::name_of;

/// Beyond what any mapping checks: touching it must not raise SIGBUS, as a hole in huge pages can, or
/// take more memory than its sender once held.
pub fn check_untrusted(file: impl AsFd, id: u64) -> io::Result<()> {
    let refuse = |why: &str| Err(io::Error::new(io::ErrorKind::InvalidData, why));
    // Seals come first, since asking for them cannot block on any file system.
    if fcntl_get_seals(&file).is_err() || fstatfs(&file)?.f_type != libc::TMPFS_MAGIC {
        return refuse("the descriptor is no memfd of ordinary pages");
    }
    let facts = fstat(&file)?;
    if facts.st_size as u64 > facts.st_blocks as u64 * 512 + page_size() as u64 {
        return refuse("the memfd claims memory that it does not hold");
    }
    // Under another name it could not be shelved, and would fill the table of descriptors.
    let name = std::fs::read_link(format!("/proc/thread-self/fd/{}", file.as_fd().as_raw_fd()))?;
    if name.as_os_str() != &*format!("/memfd:{} (deleted)", name_of(id)) {
        return refuse("the memfd has another name than its label");
    }
    Ok(())
}

//! What saving a file needs on every system.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// As many links as the kernel follows.
const MAX_LINKS: usize = 40;

/// Writes a file from its start. It may be called more than once.
pub type Contents<'a> = dyn Fn(&mut dyn Write) -> io::Result<()> + 'a;

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Replacing a link would cut it, so the file that it names is replaced, or made.
pub fn through_links(mut path: PathBuf) -> PathBuf {
    for _ in 0..MAX_LINKS {
        let Ok(target) = path.read_link() else { break };
        path = path.with_file_name(target);
    }
    path
}

//! Which of the vendors' libraries this process has loaded, and their versions.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use accelkit_model::{LibraryRecord, Logged, plain};

use crate::library::Library;

/// Those that we load, and those that they load to do the work.
const NAMES: [&str; 20] = [
    "libnvidia-ml",
    "libcuda",
    "libcublas",
    "libcublasLt",
    "libamd_smi",
    "libamdhip64",
    "libhsa-runtime64",
    "libhiprtc",
    "libhipblas",
    "libhipblaslt",
    "librocblas",
    "libze_loader",
    "libze_intel_gpu",
    "libdnnl",
    "libsycl",
    "libOpenCL",
    "libigdrcl",
    "libnccl",
    "librccl",
    "libccl",
];

static VERSIONS: Mutex<BTreeMap<&str, String>> = Mutex::new(BTreeMap::new());

/// Keeps what a library has said of itself.
pub(crate) fn note_version(name: &'static str, numbers: &[impl ToString]) {
    let version = numbers.iter().map(ToString::to_string).collect::<Vec<_>>().join(".");
    VERSIONS.lock().unwrap_or_else(PoisonError::into_inner).insert(name, version);
}

pub fn loaded_libraries() -> Vec<LibraryRecord> {
    let versions = VERSIONS.lock().unwrap_or_else(PoisonError::into_inner);
    let record = |name: &str, file: PathBuf| {
        let path = plain(&file.canonicalize().logged().unwrap_or(file).to_string_lossy());
        let path = path.trim_start_matches(r"\\?\").to_owned();
        let version = versions.get(name).cloned().or_else(|| version_in(&path));
        LibraryRecord { name: name.to_owned(), path, version }
    };
    let files = |name| Library::loaded_files(name).into_iter().map(move |file| record(name, file));
    NAMES.into_iter().flat_map(files).collect()
}

/// One number alone is the version of its interface.
fn version_in(path: &str) -> Option<String> {
    let (_, version) = path.rsplit('/').next()?.split_once(".so.")?;
    version.contains('.').then(|| version.to_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn file_name_gives_a_version_only_if_it_has_more_than_the_sonames_number() {
        let paths = ["/lib/libcuda.so.580.65.06", "/lib/libcuda.so.1", "/a.so.1.2/libamd_smi.so"];
        assert_eq!(paths.map(super::version_in), [Some("580.65.06".to_owned()), None, None]);
    }
}

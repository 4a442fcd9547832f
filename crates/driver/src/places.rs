//! Where vendors' libraries are installed, beyond the loader's own path.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::names::{ARE_DLLS, LIB};

/// Where the Windows host's drivers appear under WSL2.
pub(crate) const WSL: &str = "/usr/lib/wsl/lib";

static OWN_PYTHON: OnceLock<PathBuf> = OnceLock::new();

/// Names the Python environment that this program runs in, which need not be the active one.
pub fn set_python_prefix(prefix: PathBuf) {
    OWN_PYTHON.get_or_init(|| prefix);
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// The entries of `folder` whose names begin with `start`, the highest version first.
pub(crate) fn matching(folder: &Path, start: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let mut names: Vec<String> = names.filter(|name| name.starts_with(start)).collect();
    names.sort_by_cached_key(|name| {
        let numbers = name.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok());
        std::cmp::Reverse(numbers.collect::<Vec<u32>>())
    });
    names.into_iter().map(|name| folder.join(name)).collect()
}

/// Our own Python environment, the active one, that of the first `python3` on the `PATH`, then the user's.
fn python_prefixes() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let named = [OWN_PYTHON.get().cloned(), variable("VIRTUAL_ENV"), variable("CONDA_PREFIX")];
    if ARE_DLLS {
        // An installation has it at its top, and an environment in a folder.
        let folder = std::env::split_paths(&path)
            .find(|it| it.is_absolute() && it.join("python.exe").exists());
        let prefix = folder.map(|it| if it.ends_with("Scripts") { it.join("..") } else { it });
        return named.into_iter().chain([prefix]).flatten().collect();
    }
    let bin =
        std::env::split_paths(&path).find(|it| it.is_absolute() && it.join("python3").exists());
    let prefix = bin.and_then(|bin| Some(bin.parent()?.to_owned()));
    let is_system =
        prefix.as_ref().is_none_or(|prefix| prefix.starts_with("/usr") || prefix == Path::new("/"));
    let outside = [variable("HOME").map(|home| home.join(".local")), Some("/usr/local".into())];
    let outside = outside.into_iter().filter(|_| is_system);
    named.into_iter().chain([prefix]).chain(outside).flatten().collect()
}

/// Each Python environment's `lib`, and the folders in its packages that `within` returns.
fn in_python(within: impl Fn(&Path) -> Vec<PathBuf>) -> Vec<PathBuf> {
    if ARE_DLLS {
        let of = |prefix: PathBuf| {
            [within(&prefix.join("Lib/site-packages")), vec![prefix.join("Library/bin")]]
        };
        return python_prefixes().into_iter().flat_map(of).flatten().collect();
    }
    let mut found = Vec::new();
    for lib in python_prefixes().into_iter().map(|prefix| prefix.join("lib")) {
        for python in matching(&lib, "python3") {
            found.extend(
                ["site-packages", "dist-packages"].iter().flat_map(|it| within(&python.join(it))),
            );
        }
        found.push(lib);
    }
    found
}

pub(crate) fn cuda() -> Vec<PathBuf> {
    let (in_wheels, in_toolkit): (&[&str], &[&str]) = if ARE_DLLS {
        (&["nvidia/cu13/bin/x86_64", "nvidia/cublas/bin", "torch/lib"], &["bin/x64", "bin"])
    } else {
        (&["nvidia/cu13/lib", "nvidia/cublas/lib"], &["lib64"])
    };
    let below =
        |top: &Path, folders: &[&str]| Vec::from_iter(folders.iter().map(|it| top.join(it)));
    let named = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(variable);
    let toolkits = named.chain(matching(Path::new("/usr/local"), "cuda"));
    let wheels = in_python(|site| below(site, in_wheels));
    wheels.into_iter().chain(toolkits.flat_map(|toolkit| below(&toolkit, in_toolkit))).collect()
}

pub(crate) fn nccl() -> Vec<PathBuf> {
    let wheels = in_python(|site| vec![site.join("nvidia/nccl/lib")]);
    let named = variable("NCCL_HOME").map(|home| home.join("lib"));
    named.into_iter().chain(wheels).chain(cuda()).collect()
}

pub(crate) fn rocm() -> Vec<PathBuf> {
    let wheels = in_python(|site| {
        let packages = matching(site, "_rocm_sdk_").into_iter().map(|package| package.join(LIB));
        packages.chain([site.join("torch/lib")]).collect()
    });
    let named = ["ROCM_PATH", "ROCM_HOME"]
        .into_iter()
        .chain(ARE_DLLS.then_some("HIP_PATH"))
        .filter_map(variable)
        .chain(["/opt/rocm".into()]);
    let installs = named.chain(matching(Path::new("/opt"), "rocm-"));
    wheels.into_iter().chain(installs.map(|install| install.join(LIB))).collect()
}

fn oneapi_part(own_root: &str, folder: &str) -> Vec<PathBuf> {
    let usual = || Some(variable("ProgramFiles(x86)").filter(|_| ARE_DLLS)?.join("Intel/oneAPI"));
    let root = variable("ONEAPI_ROOT").or_else(usual).unwrap_or_else(|| "/opt/intel/oneapi".into());
    // A DLL cannot say where those that it needs are.
    let needed = ["compiler/latest", "tbb/latest", "umf/latest"].into_iter().filter(|_| ARE_DLLS);
    let parts = [folder].into_iter().chain(needed).map(|part| root.join(part));
    let installs = variable(own_root).into_iter().chain(parts);
    in_python(|_| Vec::new()).into_iter().chain(installs.map(|it| it.join(LIB))).collect()
}

pub(crate) fn oneapi() -> Vec<PathBuf> {
    oneapi_part("DNNLROOT", "dnnl/latest")
}

pub(crate) fn oneccl() -> Vec<PathBuf> {
    oneapi_part("CCL_ROOT", "ccl/latest")
}

/// Where the vendors' tracing libraries may lie, the likeliest first.
pub fn tracer_folders() -> Vec<PathBuf> {
    let wheels = in_python(|site| vec![site.join("nvidia/cuda_cupti/lib")]);
    let cuda = cuda();
    let extras = cuda.iter().map(|lib| lib.with_file_name("extras/CUPTI/lib64")).collect();
    let inherited = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let vendors = [cuda, extras, rocm(), oneapi_part("PTI_ROOT", "pti/latest")];
    let all = std::env::split_paths(&inherited).chain(wheels).chain(vendors.into_iter().flatten());
    let mut folders = Vec::new();
    for folder in all.filter(|folder| folder.is_absolute() && folder.is_dir()) {
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders
}

/// `LD_LIBRARY_PATH`, followed by the first of `folders` that has `file`.
pub(crate) fn loader_path_to(file: &str, folders: Vec<PathBuf>) -> Option<String> {
    let folder = folders.into_iter().find(|folder| folder.join(file).exists())?;
    let inherited = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let kept = std::env::split_paths(&inherited).filter(|entry| entry.is_absolute());
    std::env::join_paths(kept.chain([folder])).ok()?.into_string().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_as_numbers() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["rocm-6.4.1", "rocm-10.0", "rocm-7.2", "other"] {
            std::fs::create_dir(folder.path().join(name)).unwrap();
        }
        let expected = ["rocm-10.0", "rocm-7.2", "rocm-6.4.1"].map(|name| folder.path().join(name));
        assert_eq!(matching(folder.path(), "rocm-"), expected);
    }
}

//! What vendors call their libraries and folders on this system. Callers use the names of Linux.

use std::path::Path;

pub(crate) const ARE_DLLS: bool = cfg!(windows);

/// The folder of an installation or a wheel that has its libraries.
pub(crate) const LIB: &str = if ARE_DLLS { "bin" } else { "lib" };

/// A name that ends in `*` has its release there.
const DLLS: [(&str, &[&str]); 12] = [
    ("libnvidia-ml.so.1", &["nvml.dll"]),
    ("libcuda.so.1", &["nvcuda.dll"]),
    ("libcublas.so.13", &["cublas64_13.dll"]),
    ("libcublas.so.12", &["cublas64_12.dll"]),
    ("libamdhip64.so.7", &["amdhip64_7.dll"]),
    ("libamdhip64.so.6", &["amdhip64_6.dll"]),
    ("libhiprtc.so", &["hiprtc0*"]),
    ("libhipblas.so", &["hipblas.dll", "libhipblas.dll"]),
    ("libhipblaslt.so", &["hipblaslt.dll", "libhipblaslt.dll"]),
    ("libze_loader.so.1", &["ze_loader.dll"]),
    ("libdnnl.so.3", &["dnnl.dll"]),
    ("libOpenCL.so.1", &["OpenCL.dll"]),
];

/// A library that Windows does not have keeps its names, and so is not found.
pub(crate) fn on_this_system(names: &[&'static str]) -> Vec<&'static str> {
    let known = DLLS.iter().filter(|(name, _)| ARE_DLLS && names.contains(name));
    let dlls: Vec<_> = known.flat_map(|(_, dlls)| *dlls).copied().collect();
    if dlls.is_empty() { names.to_vec() } else { dlls }
}

/// Whether a file is the library with this stem, such as `libcuda`, in any version.
pub(crate) fn is_file_of(stem: &str, file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    if ARE_DLLS {
        return is_dll_of(stem, &name);
    }
    // A wheel's copy may have a hash in its name.
    name.strip_prefix(stem).is_some_and(|rest| rest.starts_with(['.', '-']))
}

fn is_dll_of(stem: &str, name: &str) -> bool {
    let plain = |name: &str| {
        let name = name.to_lowercase();
        let unversioned =
            name.trim_end_matches(".dll").trim_end_matches(|it: char| !it.is_alphabetic());
        unversioned.trim_start_matches("lib").to_owned()
    };
    plain(name)
        == match stem {
            "libcuda" => "nvcuda".to_owned(),
            "libnvidia-ml" => "nvml".to_owned(),
            _ => plain(stem),
        }
}

#[cfg(test)]
mod tests {
    #[test]
    fn dll_is_recognised_in_any_version_but_not_by_a_longer_name() {
        for (stem, name, is_it) in [
            ("libcuda", "NVCUDA.DLL", true),
            ("libcuda", "cudart64_13.dll", false),
            ("libcublas", "cublas64_12.dll", true),
            ("libcublas", "cublasLt64_12.dll", false),
            ("libcublasLt", "cublasLt64_12.dll", true),
            ("libamdhip64", "amdhip64_7.dll", true),
            ("libhiprtc", "hiprtc-builtins0604.dll", false),
            ("libhipblas", "libhipblas.dll", true),
            ("libze_intel_gpu", "ze_intel_gpu64.dll", true),
        ] {
            assert_eq!(super::is_dll_of(stem, name), is_it, "{name}");
        }
    }
}

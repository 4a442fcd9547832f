//! Compiles each of our bindings, as assertions, against the vendor's own header.

mod tracer;

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::Path;
use std::process::{Command, Stdio};

use accelkit_driver::abi::Description;
use accelkit_driver::{amdsmi, ccl, cuda, hip, nvml, onednn, sysman};
use accelkit_test_support::{cached, need, present, program, succeed};

fn assertions(description: &Description) -> String {
    let mut text = String::new();
    let mut claim = |about: &str, holds: String| {
        writeln!(text, "static_assert({holds}, \"ours differs: {about}\");")
            .expect("a string grows");
    };
    for (name, value) in &description.constants {
        claim(name, format!("(__int128)({name}) == {value}"));
    }
    for structure in &description.structures {
        let name = structure.name;
        if structure.size > 0 {
            claim(name, format!("sizeof({name}) == {}", structure.size));
        }
        for (field, offset, kind) in &structure.fields {
            claim(field, format!("offsetof({name}, {field}) == {offset}"));
            claim(field, format!("same_shape<decltype({name}::{field}), {kind}>"));
        }
    }
    for (name, kind) in &description.functions {
        claim(name, format!("same_call<decltype(&{name}), {kind}>"));
    }
    text
}

/// The compiler's errors, if it has any.
fn compile(
    compiler: &str,
    folder: &Path,
    preamble: &str,
    description: &Description,
) -> Result<(), String> {
    let source = [include_str!("shape.hpp"), preamble, &assertions(description)].join("\n");
    let run = || {
        let mut compiler = Command::new(compiler)
            .args(["-std=c++17", "-fsyntax-only", "-w", "-x", "c++", "-", "-isystem"])
            .arg(folder)
            .stdin(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        compiler.stdin.take().expect("it is piped").write_all(source.as_bytes())?;
        compiler.wait_with_output()
    };
    let output = run().expect("the compiler runs");
    if output.status.success() {
        Ok(())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}

fn check(folder: &Path, preamble: &str, description: &Description) {
    need!(program("c++"));
    compile("c++", folder, preamble, description).unwrap_or_else(|errors| panic!("{errors}"));
}

/// The tracer only reads most structures, and declares no more of them than it needs.
fn check_starts(folder: &Path, preamble: &str, mut description: Description, whole: &[&str]) {
    description
        .structures
        .iter_mut()
        .filter(|it| !whole.contains(&it.name))
        .for_each(|it| it.size = 0);
    check(folder, preamble, &description);
}

const OPENCL: &str = "#define CL_TARGET_OPENCL_VERSION 300\n#include <CL/cl_ext.h>";

#[test]
fn opencl_matches_its_header() {
    need!("/usr/include/CL/cl_ext.h");
    check(Path::new("/usr/include"), OPENCL, &accelkit_driver::opencl::sys::describe());
}

#[test]
fn tracers_opencl_layer_matches_its_header_and_the_loaders_table() {
    need!("/usr/include/CL/cl_layer.h");
    let mut preamble =
        "#define CL_TARGET_OPENCL_VERSION 300\n#include <CL/cl_layer.h>\n".to_owned();
    for (name, place) in tracer::opencl::PLACES {
        preamble += &format!(
            "static_assert(offsetof(cl_icd_dispatch, {name}) == {place} * sizeof(void *));\n"
        );
    }
    check(Path::new("/usr/include"), &preamble, &tracer::opencl::describe());
}

#[test]
fn tracers_cupti_matches_its_header_in_the_oldest_records_and_in_the_newest() {
    let folder = need!(cached("nvidia/nvidia/cu13/include"));
    check(&folder, "#include <cuda.h>", &tracer::cuda::describe());
    let newest =
        [("Kernel9", 13), ("Memcpy5", 7), ("MemcpyPtoP4", 5), ("Memset4", 5), ("Memory3", 4)];
    let renamed = newest.map(|(old, new)| {
        format!("#define CUpti_Activity{old} CUpti_Activity{}{new}\n", &old[..old.len() - 1])
    });
    for names in [String::new(), renamed.concat()] {
        check_starts(
            &folder,
            &format!("#include <cupti.h>\n{names}"),
            tracer::cupti::describe(),
            &[],
        );
    }
}

/// No package carries PTI's header. `ACCELKIT_TEST_PTI` may name the `sdk/include` of its source.
#[test]
fn tracers_pti_matches_its_header() {
    let Some(folder) = std::env::var_os("ACCELKIT_TEST_PTI") else {
        return accelkit_test_support::announce_skip("needs ACCELKIT_TEST_PTI");
    };
    let generated = tempfile::tempdir().expect("there is room");
    std::os::unix::fs::symlink(".", generated.path().join("pti")).expect("there is room");
    let read = |name| {
        std::fs::read_to_string(Path::new(&folder).join("pti").join(name)).expect("it is there")
    };
    for name in
        ["pti.h", "pti_view.h", "pti_driver_levelzero_api_ids.h", "pti_runtime_sycl_api_ids.h"]
    {
        std::fs::write(generated.path().join(name), read(name)).expect("there is room");
    }
    for name in ["pti_export.h", "pti_version.h"] {
        std::fs::write(generated.path().join(name), "#define PTI_EXPORT").expect("there is room");
    }
    check_starts(generated.path(), "#include <pti/pti_view.h>", tracer::pti::describe(), &[]);
}

#[test]
fn planted_mistakes_are_found() {
    need!("/usr/include/CL/cl_ext.h");
    need!(program("c++"));
    let mut wrong = accelkit_driver::opencl::sys::describe();
    wrong.constants[1].1 += 1;
    wrong.functions[0].1 = wrong.functions[0].1.replace("pointer<uint32_t>", "pointer<size_t>");
    let errors = compile("c++", Path::new("/usr/include"), OPENCL, &wrong).unwrap_err();
    for name in [wrong.constants[1].0, wrong.functions[0].0] {
        assert!(errors.contains(&format!("failed: ours differs: {name}")), "{errors}");
    }
}

const NVML: &str = "#define NVML_NO_UNVERSIONED_FUNC_DEFS\n#include <nvml.h>";

/// Under C++, the header adds an overload of `cublasGemmEx`. The cast picks the exported one.
const CUBLAS: &str = "#include <cuda.h>
#include <cublasLt.h>
auto &exported = *static_cast<cublasStatus_t (*)(
    cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void *, const void *,
    cudaDataType, int, const void *, cudaDataType, int, const void *, void *, cudaDataType, int,
    cublasComputeType_t, cublasGemmAlgo_t)>(&cublasGemmEx);
#define cublasGemmEx exported";

#[test]
fn nvidias_libraries_match_their_headers() {
    let folder = need!(cached("nvidia/nvidia/cu13/include"));
    check(&folder, NVML, &nvml::sys::describe());
    check(&folder, "#include <cuda.h>", &cuda::sys::describe());
    check(&folder, CUBLAS, &cuda::blas_sys::describe());
}

const HIP: &str = "#define __HIP_PLATFORM_AMD__\n#define __HIP_DISABLE_CPP_FUNCTIONS__\n#include <hip/hip_runtime_api.h>\n";

#[test]
fn amds_and_intels_libraries_match_their_headers() {
    let folder = need!(cached("trixie/usr/include"));
    check(&folder, "#include <amd_smi/amdsmi.h>", &amdsmi::sys::describe());
    check(&folder, "#include <level_zero/zes_api.h>", &sysman::sys::describe());
    // This header is ROCm 5.7's, so it must have the value that we fall back to.
    let mut runtime = hip::sys::describe();
    let flag = runtime.constants.iter_mut().find(|it| it.0 == "hipIpcMemLazyEnablePeerAccess");
    flag.expect("we declare it").1 = 0;
    check(&folder, &format!("{HIP}#include <hip/hiprtc.h>"), &runtime);
}

mod heavy {
    use super::*;

    /// The parts that we do not read are arrays, which the header does not have.
    fn hip_properties() -> Description {
        let mut ours = hip::properties_sys::describe();
        ours.structures[0].fields.retain(|(name, ..)| !name.starts_with("unread_"));
        ours
    }

    /// No binding has a `long`, so they claim the same there.
    #[test]
    fn bindings_match_the_headers_as_windows_reads_them_with_a_long_of_32_bits() {
        const COMPILER: &str = "x86_64-w64-mingw32-g++";
        if std::env::consts::ARCH != "x86_64" {
            return;
        }
        need!(program(COMPILER));
        let (nvidia, debian) =
            (need!(cached("nvidia/nvidia/cu13/include")), need!(cached("trixie/usr/include")));
        let (hip_7, intel) =
            (need!(cached("triton/triton/backends/amd/include")), need!(cached("onednn/include")));
        // The rest of that folder is Linux's own.
        let opencl = tempfile::tempdir().expect("there is room");
        std::os::unix::fs::symlink(need!("/usr/include/CL"), opencl.path().join("CL"))
            .expect("there is room");
        let mut runtime = hip::sys::describe();
        runtime.constants.retain(|it| it.0 != "hipIpcMemLazyEnablePeerAccess");
        for (folder, preamble, ours) in [
            (&*nvidia, NVML, nvml::sys::describe()),
            (&nvidia, "#include <cuda.h>", cuda::sys::describe()),
            (&nvidia, CUBLAS, cuda::blas_sys::describe()),
            (&debian, "#include <level_zero/zes_api.h>", sysman::sys::describe()),
            (&debian, &format!("{HIP}#include <hip/hiprtc.h>"), runtime),
            (&hip_7, HIP, hip_properties()),
            (&intel, "#include <oneapi/dnnl/dnnl.h>", onednn::sys::describe()),
            (opencl.path(), OPENCL, accelkit_driver::opencl::sys::describe()),
        ] {
            let preamble = format!("static_assert(sizeof(long) == 4);\n{preamble}");
            compile(COMPILER, folder, &preamble, &ours).unwrap_or_else(|errors| panic!("{errors}"));
        }
    }

    #[test]
    fn hip_7_and_onednn_match_their_headers() {
        let mut runtime = hip::sys::describe();
        runtime.functions.retain(|(name, _)| !name.starts_with("hiprtc"));
        runtime.constants.retain(|(name, _)| !name.starts_with("HIPRTC"));
        let folder = need!(cached("triton/triton/backends/amd/include"));
        check(&folder, HIP, &runtime);
        check(&folder, HIP, &hip_properties());
        check(&folder, "#include <hsa/hsa.h>", &accelkit_driver::started::hsa::describe());
        check(
            &need!(cached("onednn/include")),
            "#include <oneapi/dnnl/dnnl.h>",
            &onednn::sys::describe(),
        );
    }

    #[test]
    fn tracers_rocprofiler_matches_its_header() {
        let headers =
            concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/simulators/rocprofiler_headers.h");
        let passed =
            ["rocprofiler_callback_tracing_record_t", "rocprofiler_tool_configure_result_t"];
        let folder = need!(cached("triton/triton/backends/amd/include"));
        check_starts(
            &folder,
            &format!("#include {headers:?}"),
            tracer::rocprofiler::describe(),
            &passed,
        );
    }

    #[test]
    fn libraries_of_collectives_match_their_headers() {
        let including = |path| Some(format!("#include {:?}", present(cached(path))?));
        let headers = ["nccl/nvidia/nccl/include/nccl.h", "rccl/usr/include/rccl/rccl.h"];
        let [Some(nccl), Some(rccl)] = headers.map(including) else { return };
        let ours = ccl::nccl_sys::describe();
        check(&need!(cached("nvidia/nvidia/cu13/include")), &nccl, &ours);
        let rccl = format!("{HIP}{rccl}\nusing cudaStream_t = hipStream_t;");
        check(&need!(cached("trixie/usr/include")), &rccl, &ours);
        let oneccl = need!(cached("oneccl/include"));
        check(&oneccl, "#include <oneapi/ccl.h>", &ccl::oneccl_sys::describe());
    }

    /// Those declarations have no values, so the constants are checked only against Debian's headers.
    #[test]
    fn hipblas_matches_the_declarations_of_rocm_10_and_debians_headers() {
        let (bindings, mut ours) = (need!(cached("hipblas")), hip::blas_sys::describe());
        let debian = cached("sid/usr/include");
        if debian.join("hipblaslt").exists() {
            let both = format!(
                "#define HIPBLAS_V2\n{HIP}#include <hipblas/hipblas.h>\n#include <hipblaslt/hipblaslt.h>"
            );
            check(
                &debian,
                &format!(
                    "{both}\n#ifndef hipblasGemmEx\n#define hipblasGemmEx_v2 hipblasGemmEx\n#endif"
                ),
                &ours,
            );
        }
        ours.constants.clear();
        ours.functions.retain(|(name, _)| *name != "hipblasGemmEx_v2");
        let script =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/clients/hipblas_header.py");
        let names = ours.functions.iter().map(|function| function.0);
        check(
            &bindings,
            &succeed(Command::new("python3").arg(script).arg(&bindings).args(names)),
            &ours,
        );
    }

    #[test]
    fn real_libraries_export_every_function_that_we_call() {
        let driver = "nvidia-driver/usr/lib/x86_64-linux-gnu/nvidia/current";
        let newer_than_r550 =
            ["nvmlDeviceGetTemperatureV", "nvmlDeviceGetUnrepairableMemoryFlag_v1"];
        for (description, files) in [
            (nvml::sys::describe(), vec![format!("{driver}/libnvidia-ml.so.1")]),
            (cuda::sys::describe(), vec![format!("{driver}/libcuda.so.1")]),
            (
                cuda::blas_sys::describe(),
                ["", "Lt"].map(|it| format!("nvidia/nvidia/cu13/lib/libcublas{it}.so.13")).into(),
            ),
            (
                hip::sys::describe(),
                ["amdhip64", "hiprtc"].map(|it| format!("rocm/lib/lib{it}.so.6")).into(),
            ),
            (hip_properties(), vec!["rocm/lib/libamdhip64.so.6".to_owned()]),
            (tracer::cuda::describe(), vec![format!("{driver}/libcuda.so.1")]),
            (tracer::cupti::describe(), vec!["nvidia/nvidia/cu13/lib/libcupti.so.13".to_owned()]),
            (
                tracer::cupti::describe(),
                vec!["triton/triton/backends/nvidia/lib/cupti/libcupti.so.12".to_owned()],
            ),
            (tracer::pti::describe(), vec!["pti/lib/libpti_view.so.1".to_owned()]),
            (sysman::sys::describe(), vec!["conda/lib/libze_loader.so.1".to_owned()]),
            (onednn::sys::describe(), vec!["onednn/lib/libdnnl.so.3".to_owned()]),
            (ccl::nccl_sys::describe(), vec!["nccl/nvidia/nccl/lib/libnccl.so.2".to_owned()]),
            (ccl::oneccl_sys::describe(), vec!["oneccl/lib/libccl.so.2".to_owned()]),
        ] {
            let mut listing = String::new();
            for file in &files {
                listing += &succeed(
                    Command::new("nm").args(["-D", "--defined-only"]).arg(need!(cached(file))),
                );
            }
            let exports: Vec<&str> = listing.split([' ', '@', '\n']).collect();
            let absent = description
                .functions
                .iter()
                .map(|it| it.0)
                .filter(|it| !exports.contains(it) && !it.starts_with('*'));
            assert_eq!(
                absent.filter(|it| !newer_than_r550.contains(it)).collect::<Vec<_>>(),
                [""; 0],
                "{files:?}"
            );
        }
    }
}

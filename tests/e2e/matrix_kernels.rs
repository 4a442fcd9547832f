//! Our matrix kernels on simulated NVIDIA and AMD GPUs.

use std::collections::BTreeSet;
use std::process::Command;

use accelkit_driver::Priority;
use accelkit_driver::cuda::Cuda;
use accelkit_driver::gpu::{Argument, LaunchConfig};
use accelkit_test_support::succeed;
use serde_json::{Value, json};

use crate::burn_gpus::{amd, nvidia, verdicts};
use crate::conformance::run_suite_on;
use crate::machine::{self, assert_has, h100s};
use crate::program::{Host, assert_mentions, column};

const MANIFEST: &str = include_str!("../../kernels/matrix/compiled/manifest.csv");
const QUICK: &str = "burn -s 64 -i 3 -p bf16";

/// One card of an architecture with no library, and its folder in the simulator.
fn bare(architecture: &str) -> Option<(Host, &'static str)> {
    if let Some(capability) = architecture.strip_prefix("sm_") {
        let (host, (major, minor)) = (h100s(1)?, capability.split_at(capability.len() - 1));
        host.set("nvidia/0/capability", format!("{major} {minor}"));
        return Some((host, "nvidia/0"));
    }
    let digits = architecture.strip_prefix("gfx").unwrap();
    let (major, rest) = digits.split_at(digits.len() - 2);
    let rest = u32::from_str_radix(rest, 16).unwrap();
    let target = (major.parse::<u32>().unwrap() * 100 + rest / 16) * 100 + rest % 16;
    let host = amd(target)?.without("LD_LIBRARY_PATH").with_library(machine::hip()?);
    Some((host.with("ROCR_VISIBLE_DEVICES", "0"), "amd/0"))
}

fn launched(host: &Host, card: &str) -> BTreeSet<String> {
    let entries = std::fs::read_to_string(host.path(&format!("machine/{card}/launched")));
    entries.unwrap_or_default().lines().map(str::to_owned).collect()
}

fn first_result(host: &Host, line: &str) -> Value {
    host.json(line, 0)["results"][0].take()
}

#[test]
fn every_kernel_of_every_architecture_launches_with_only_the_driver() {
    let (all, without_fp8) = ("tf32,fp16,bf16,fp8,int8", "tf32,fp16,bf16,int8");
    let (without_tf32, without_both) = ("fp16,bf16,fp8,int8", "fp16,bf16,int8");
    for (architectures, engine, precisions) in [
        ("sm_80 sm_86", "cuda-matrix", without_fp8),
        ("sm_89 sm_90 sm_100 sm_103 sm_120", "cuda-matrix", all),
        ("gfx90a gfx1100 gfx1151", "hip-matrix", without_both),
        ("gfx942", "hip-matrix", all),
        ("gfx950 gfx1201", "hip-matrix", without_tf32),
    ] {
        for architecture in architectures.split(' ') {
            let Some((host, card)) = bare(architecture) else { return };
            host.set(&format!("{card}/rounding"), "truncate");
            let run = host.json(&format!("burn -s 24x32x128 -i 2 -p {precisions}"), 0);
            let count = precisions.split(',').count();
            assert_eq!(column(&run["results"], "engine"), json!(vec![engine; count]), "{run}");

            let rows = MANIFEST.lines().map(|line| line.split(',').collect::<Vec<_>>());
            let listed = rows.filter(|row| row[0] == architecture).map(|row| row[3].to_owned());
            assert_eq!(launched(&host, card), listed.collect(), "{architecture}");
        }
    }
}

#[test]
fn matrix_engines_conform() {
    // Sizes for each kind of access, with more tiles than one in each direction.
    let sizes = "1,5x3x9,16,3x48x80,260x16x128,2x272x128,70x67x33";
    for architecture in ["sm_80", "sm_90", "gfx942"] {
        let Some((host, card)) = bare(architecture) else { return };
        run_suite_on(&host, &card.replace('/', ":"), sizes);
        for access in ["masked", "unaligned", "whole"] {
            assert_mentions(format!("{:?}", launched(&host, card)), &[access]);
        }
    }
}

#[test]
fn size_decides_which_kernels_are_candidates() {
    let Some((host, _)) = bare("sm_80") else { return };
    for (size, algorithm) in [
        ("7x16x64", "128x256x64_s3_w8_whole"),
        ("7x16x48", "128x128x32_s4_w4_masked"),
        ("16x8x64", "64x64x32_s2_w4_unaligned"),
        ("16x16x72", "64x64x32_s2_w4_unaligned"),
    ] {
        let result = first_result(&host, &format!("burn -s {size} -i 2 -p bf16 --no-autotune"));
        assert_eq!(result["algorithm"], algorithm, "{size}");
    }
}

#[test]
fn tuning_takes_the_fastest_kernel_that_the_card_accepts() {
    let Some((host, _)) = bare("sm_90") else { return };
    let algorithm = || first_result(&host, QUICK)["algorithm"].take();
    assert_eq!(algorithm(), "128x256x64_s4_w8_tma");
    host.set("nvidia/0/shared_bytes", (220 << 10).to_string());
    assert_eq!(algorithm(), "128x256x64_s3_w8_tma");
    host.set("nvidia/0/fastest", "3");
    assert_eq!(algorithm(), "128x256x64_s3_w8_masked");
}

#[test]
fn library_comes_first_unless_the_matrix_kernels_are_asked_for() {
    let Some(host) = nvidia(1) else { return };
    let engines = |asked: &str| {
        let host = host.clone().with("ACCELKIT_ENGINE", asked);
        column(&host.json("burn -s 32 -i 2 -p fp32,bf16", 0)["results"], "engine")
    };
    assert_eq!(engines(""), json!(["cublaslt", "cublaslt"]));
    assert_eq!(engines("portable"), json!(["cuda-portable", "cuda-portable"]));
    assert_eq!(launched(&host, "nvidia/0"), BTreeSet::new());
    assert_eq!(engines("matrix"), json!(["cublaslt", "cuda-matrix"]));
    host.set("nvidia/0/refuses_kernels", "");
    assert_eq!(engines("matrix"), json!(["cublaslt", "cublaslt"]));
}

#[test]
fn portable_kernel_steps_in_and_the_result_says_why() {
    for (architecture, fault, reason) in [
        ("sm_121", None, "there is no bf16 matrix kernel for sm_121"),
        ("gfx1300", None, "there is no bf16 matrix kernel for gfx1300"),
        ("sm_90", Some(("nvidia/0/refuses_kernels", "")), "cuda-matrix was refused: cuModuleLoad"),
        ("gfx942", Some(("amd/0/refuses_kernels", "")), "hip-matrix was refused: hipModuleLoad"),
        ("gfx942", Some(("amd/0/gfx_target_version", "90010")), "there is no code for this GPU"),
        ("sm_80", Some(("nvidia/cuda_version", "11080")), "may be too old"),
    ] {
        let Some((host, _)) = bare(architecture) else { return };
        fault.inspect(|(key, value)| host.set(key, value));
        let run = host.json(QUICK, 0);
        assert_mentions(&run["results"][0]["engine"], &["-portable"]);
        assert_mentions(run, &[reason]);
    }
}

#[test]
fn kernels_load_on_the_first_cuda_12_driver_that_knows_the_card() {
    for (architecture, version) in [("sm_80", "12000"), ("sm_90", "12000"), ("sm_100", "12080")] {
        let Some((host, _)) = bare(architecture) else { return };
        host.set("nvidia/cuda_version", version);
        assert_eq!(first_result(&host, QUICK)["engine"], "cuda-matrix");
    }
}

#[test]
fn tensor_maps_on_each_side_of_128_kib_are_right_under_old_and_new_drivers() {
    let Some((host, _)) = bare("sm_90") else { return };
    // A has 128 KiB exactly. In bf16 its last element starts below that, and in int8 it does not.
    for (version, flags) in ["13010", "13020"]
        .into_iter()
        .flat_map(|it| [(it, "256x16x256 -p bf16"), (it, "512x16x256 -p int8")])
    {
        host.set("nvidia/cuda_version", version);
        let result = first_result(&host, &format!("burn -i 2 --no-autotune -s {flags}"));
        assert_mentions(&result["algorithm"], &["tma"]);
    }
}

#[test]
fn card_that_errs_once_under_a_matrix_kernel_fails() {
    for architecture in ["sm_90", "gfx942"] {
        let Some((host, card)) = bare(architecture) else { return };
        host.set(&format!("{card}/flip_at"), "30");
        let run = host.json("burn -s 48 -i 40 -p bf16 --no-autotune", 1);
        assert_eq!(verdicts(&run), json!(["fail"]));
        assert_has(&run["results"][0], json!({"wrong": 1, "faults.0.repeats": false}));
    }
}

#[test]
fn kernel_that_is_wrong_or_faults_earns_no_pass() {
    for fault in ["wrong_kernel", "faulting_kernel"] {
        let Some((host, card)) = bare("sm_90") else { return };
        host.set(&format!("{card}/{fault}"), "fp16");
        host.json(QUICK, 0);
        host.set(&format!("{card}/{fault}"), "");
        assert_ne!(verdicts(&host.run(&format!("{QUICK} --json")).json()), json!(["pass"]));
    }
}

#[test]
fn launch_passes_its_cluster_to_the_driver() {
    if std::env::var_os("SIM_MACHINE").is_none() {
        let Some(host) = h100s(1) else { return };
        let mut again: Command = host.command(std::env::current_exe().unwrap());
        succeed(again.args(["--exact", std::thread::current().name().unwrap()]));
        return assert_eq!(std::fs::read(host.path("machine/nvidia/0/cluster")).unwrap(), b"231");
    }
    let runtime = Cuda::start().unwrap().open(0).unwrap();
    let (stream, counter) =
        (runtime.stream(Priority::Normal).unwrap().0, runtime.allocate(8).unwrap());
    let ptx = concat!(include_str!("../../kernels/ptx/tick.ptx"), "\0");
    // SAFETY: it is PTX that ends in NUL, and the kernel adds to the one word that it is given.
    #[allow(unsafe_code)]
    let launch = |grid| unsafe {
        let config =
            LaunchConfig { grid, block: [1; 3], shared_bytes: 0, cluster: Some([2, 3, 1]) };
        let (kernel, address) = (runtime.kernel(ptx.as_bytes(), c"tick")?, counter.address(0, 8));
        stream.launch_with(&kernel, &config, &[Argument::U64(address as u64)])?;
        stream.finish()
    };
    assert!(launch([3, 3, 1]).is_err());
    launch([4, 3, 1]).unwrap();
}

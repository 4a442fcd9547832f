//! The conformance checks on every backend, at more sizes than `selftest` takes.

use accelkit_compute::conformance::{self, Reference};
use accelkit_compute::{
    Backend, Choice, Error, GRANULE, Gemm, Isa, Microbench, Pattern, Precision, Priority, Size,
    Target,
};
use accelkit_device::{Inventory, Settings};
use accelkit_os::Launcher;
use accelkit_test_support::{need, succeed};

use crate::program::{BINARY, Host, assert_mentions};
use crate::simulators::{pocl, with_opencl_faults};

/// Around the edges of tiles and of blocks.
const SIZES: &str =
    "1,2,3,7,8,17,47,48,49,97,129,257,528,530,1x300x70,300x1x70,70x300x1,33x530x600,200x48x1040";

/// Runs the suite on the devices in `ACCELKIT_TEST_DEVICES`, or else on the CPU.
#[test]
fn suite() {
    let setting = |name, default: &str| std::env::var(name).unwrap_or_else(|_| default.to_owned());
    let sizes = setting("ACCELKIT_TEST_SIZES", SIZES);
    let sizes: Vec<Size> = sizes.split(',').map(|size| size.parse().unwrap()).collect();
    let settings = Settings::from_environment(Launcher::new(BINARY, &["__child"])).unwrap();
    let list = setting("ACCELKIT_TEST_DEVICES", "cpu");
    let mut inventory = Inventory::discover_for(&settings, &list);
    inventory.read();
    for device in inventory.select(&list, |_| true).unwrap().devices {
        let target = Target::for_device(&device, Some(3)).unwrap();
        // A vendor's runtime must start in a process that is pinned to the device.
        if matches!(target, Target::Pinned(_))
            && setting("ACCELKIT_DEVICE", "") != device.id.to_string()
        {
            let (pin, mut command) = (target.environment(inventory.pin(&device)), this_suite());
            pin.unset.iter().for_each(|name| _ = command.env_remove(name));
            let own_name = device
                .uuid
                .clone()
                .filter(|_| device.id.unit.is_none())
                .unwrap_or(device.id.to_string());
            assert_mentions(
                succeed(command.envs(&pin.set).env("ACCELKIT_TEST_DEVICES", own_name)),
                &["1 passed"],
            );
        } else if let Target::Cpu { threads, .. } = target {
            Isa::supported()
                .into_iter()
                .for_each(|isa| check(&Target::Cpu { threads, isa }, &sizes));
        } else {
            check(&target, &sizes);
        }
    }
}

const ONLY_THE_SUITE: [&str; 2] = ["--exact", "conformance::suite"];

fn this_suite() -> std::process::Command {
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.args(ONLY_THE_SUITE);
    command
}

fn check(target: &Target, sizes: &[Size]) {
    let granted = [Priority::Low, Priority::High]
        .map(|asked| (asked, target.open(asked).unwrap().priority()));
    assert!(granted.iter().all(|(asked, granted)| [*asked, Priority::Normal].contains(granted)));
    if let Ok(expected) = std::env::var("ACCELKIT_TEST_PRIORITIES") {
        assert_eq!(format!("{:?}", granted.map(|both| both.1)), expected);
    }
    let backend = &mut *target.open(Priority::Normal).unwrap();
    assert_eq!(backend.priority(), Priority::Normal);
    conformance::memory(backend).unwrap();
    let largest = sizes.iter().map(|size| size.m * size.n).max().unwrap();
    conformance::digests(backend, largest * 5).unwrap();
    conformance::patterns(backend).unwrap();
    bad_requests_never_reach_the_device(backend);
    let microbench = &mut *target.open_microbench().unwrap();
    conformance::microbench(microbench).unwrap();
    bad_arrays_never_reach_the_device(microbench);
    for gemm in Precision::ALL
        .into_iter()
        .flat_map(|precision| sizes.iter().map(move |&size| Gemm { precision, size }))
    {
        match backend.capabilities(gemm.size).lacks(gemm.precision) {
            Some(_) => {
                assert!(matches!(backend.prepare(gemm, &Choice::First), Err(Error::Unavailable(_))))
            }
            None => {
                let engine = backend.prepare(gemm, &Choice::Fastest).unwrap();
                Reference::new(gemm).check(backend, &engine).expect(&engine.name);
            }
        }
    }
}

fn bad_arrays_never_reach_the_device(microbench: &mut dyn Microbench) {
    let [a, b, c] = [(); 3].map(|()| microbench.allocate(2 * GRANULE).unwrap());
    for refused in [
        microbench.triad([a, a, c]),
        microbench.triad([a, b.part(0, GRANULE), c]),
        microbench.copy_with_peer(a, true),
    ] {
        assert!(matches!(refused, Err(Error::Invalid(_))), "{refused:?}");
    }
}

fn bad_requests_never_reach_the_device(backend: &mut dyn Backend) {
    let refused =
        |error: Option<Error>| assert!(matches!(error, Some(Error::Invalid(_))), "{error:?}");
    let (a, c) = (backend.allocate(64).unwrap(), backend.allocate(64).unwrap());
    refused(backend.allocate(0).err());
    refused(backend.multiply(a, a, c).err());
    backend.prepare(Gemm::square(Precision::Fp32, 4), &Choice::First).unwrap();
    refused(backend.multiply(a, a, a).err());
    refused(backend.collect().err());
    backend.submit(a, a, c).unwrap();
    refused(backend.submit(a, a, c).err());
    refused(backend.digest(c).err());
    backend.collect().unwrap();
    refused(backend.multiply(a, a, c.part(0, 32)).err());
    refused(backend.write(a.part(60, 8), &[0; 8]).err());
    refused(backend.fill(a, Pattern::address(0), 0).err());
    refused(backend.digest(a.part(4, 8)).err());
    backend.release(a.buffer);
    refused(backend.digest(a).err());
    backend.release(c.buffer);
}

/// Runtimes read their settings as they load, so each gets a process of its own.
pub fn run_suite_on(host: &Host, devices: &str, sizes: &str) {
    let mut command = host.command(std::env::current_exe().unwrap());
    command.args(ONLY_THE_SUITE);
    command.env("ACCELKIT_TEST_DEVICES", devices).env("ACCELKIT_TEST_SIZES", sizes);
    assert_mentions(succeed(&mut command), &["1 passed"]);
}

#[test]
fn pocl_conforms() {
    let Some(host) = pocl("pthread") else { return };
    run_suite_on(&host, "opencl:0", SIZES);
}

#[test]
fn pocl_conforms_with_the_tilings_meant_for_gpus() {
    let Some(host) = pocl("pthread").and_then(with_opencl_faults) else { return };
    run_suite_on(&host.with("SIM_CL_TYPE", "4"), "opencl:0", "1,17,129,257,130x3x70");
}

mod heavy {
    use super::*;

    #[test]
    fn every_tiling_is_clean_under_oclgrind() {
        let runtime = need!("/usr/lib/oclgrind/liboclgrind-rt-icd.so");
        // A device's type and limits decide which tiling it gets.
        let (cpu, gpu) = ("2", "4");
        for (kind, items, local_bytes) in [
            (gpu, 1024, 32768),
            (gpu, 1024, 8192),
            (gpu, 64, 32768),
            (cpu, 1024, 1 << 20),
            (cpu, 32, 32768),
        ] {
            let Some(host) = with_opencl_faults(Host::new()) else { return };
            let log = host.path("log");
            let host = (host.with("OCL_ICD_VENDORS", &runtime).with("SIM_CL_TYPE", kind))
                .with("OCLGRIND_MAX_WGSIZE", items.to_string())
                .with("OCLGRIND_LOCAL_MEM_SIZE", local_bytes.to_string())
                .with("OCLGRIND_DATA_RACES", "1")
                .with("OCLGRIND_CHECK_API", "1")
                .with("OCLGRIND_LOG", &log);
            run_suite_on(&host, "opencl:0", if items == 1024 { "19" } else { "35" });
            assert_eq!(std::fs::read_to_string(log).unwrap(), "", "{kind} {items} {local_bytes}");
        }
    }
}

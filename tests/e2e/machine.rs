//! Gives a test's host simulated GPUs: their kernel files, and their vendors' libraries.

use std::path::PathBuf;

use accelkit_test_support::{cached, present};
use serde_json::Value;

use crate::program::Host;
use crate::simulators::build;

pub const GIB: u64 = 1 << 30;

fn simulator(source: &str, soname: &str, headers: &str, flags: &[&str]) -> Option<PathBuf> {
    let headers = present(cached(headers))?.display().to_string();
    let all = ["-Wl,-Bsymbolic", "-isystem", &headers].into_iter().chain(flags.iter().copied());
    Some(build(source, soname, &flags.concat(), |_| all.map(str::to_owned).collect()))
}

pub fn nvml(flags: &[&str]) -> Option<PathBuf> {
    simulator("nvml.c", "libnvidia-ml.so.1", "nvidia/nvidia/cu13/include", flags)
}

pub fn cuda() -> Option<PathBuf> {
    simulator("cuda.c", "libcuda.so.1", "nvidia/nvidia/cu13/include", &[])
}

pub fn cublas() -> Option<PathBuf> {
    simulator("blas.c", "libcublas.so.12", "nvidia/nvidia/cu13/include", &[])
}

pub fn cupti() -> Option<PathBuf> {
    simulator("cupti.c", "libcupti.so.13", "nvidia/nvidia/cu13/include", &[])
}

/// Beside a runtime, as in an installation. Only the full tier has its headers.
pub fn rocprofiler() -> Option<PathBuf> {
    let headers = "triton/triton/backends/amd/include";
    let folder = simulator("rocprofiler.c", "librocprofiler-sdk.so.1", headers, &[])?;
    let _ = std::os::unix::fs::symlink(
        hsa().join("libhsa-runtime64.so.1"),
        folder.join("libhsa-runtime64.so.1"),
    );
    Some(folder)
}

pub fn hsa() -> PathBuf {
    build("hsa.c", "libhsa-runtime64.so.1", "", |_| Vec::new())
}

pub fn pti() -> PathBuf {
    build("pti.c", "libpti_view.so.1", "", |_| Vec::new())
}

/// Version 12.4.
pub fn old_cublas() -> Option<PathBuf> {
    simulator("blas.c", "libcublas.so.12", "nvidia/nvidia/cu13/include", &["-DMINOR=4"])
}

/// One file that serves as the runtime and as its compiler.
pub fn hip() -> Option<PathBuf> {
    let folder = simulator(
        "hip.c",
        "libamdhip64.so.7",
        "trixie/usr/include",
        &["-Wl,-soname,libamdhip64.so.7"],
    )?;
    let _ = std::os::unix::fs::symlink("libamdhip64.so.7", folder.join("libhiprtc.so.7"));
    Some(folder)
}

pub fn hipblas(rocm: u32) -> Option<PathBuf> {
    let [plain, lt] = if rocm == 6 {
        ["libhipblas.so.2", "libhipblaslt.so.0"]
    } else {
        ["libhipblas.so.3", "libhipblaslt.so.1"]
    };
    let folder = simulator("blas.c", plain, "trixie/usr/include", &[&format!("-DROCM={rocm}")])?;
    let _ = std::os::unix::fs::symlink(plain, folder.join(lt));
    Some(folder)
}

/// Against a header that only the full tier fetches, beside the runtime's own.
fn collectives(soname: &str, own: &str, runtime: &str, flags: &[&str]) -> Option<PathBuf> {
    let [own, runtime] = [own, runtime].map(|it| present(cached(it)));
    let headers = [own?, runtime?].map(|folder| format!("-isystem{}", folder.display()));
    let flags = headers.into_iter().chain(flags.iter().map(|it| it.to_string()));
    Some(build("ccl.c", soname, soname, |_| flags.collect()))
}

pub fn nccl() -> Option<PathBuf> {
    collectives("libnccl.so.2", "nccl/nvidia/nccl/include", "nvidia/nvidia/cu13/include", &[])
}

pub fn rccl() -> Option<PathBuf> {
    collectives("librccl.so.1", "rccl/usr/include", "trixie/usr/include", &["-DROCM"])
}

pub fn amdsmi() -> Option<PathBuf> {
    simulator("amdsmi.c", "libamd_smi.so", "trixie/usr/include", &[])
}

pub fn level_zero() -> Option<PathBuf> {
    simulator("level_zero.c", "libze_loader.so.1", "trixie/usr/include", &[])
}

/// A host with so many H100s, on the buses 11, 12 and so on.
pub fn h100s(count: usize) -> Option<Host> {
    let host = Host::new().with_library(nvml(&[])?).with_library(cuda()?);
    (0..count).for_each(|index| host.add_h100(index));
    Some(host)
}

/// A host with two H100s, two MI300Xs with amdsmi, and an Arc B580 with Sysman.
pub fn mixed() -> Option<Host> {
    let host = h100s(2)?.with_library(amdsmi()?).with_library(level_zero()?);
    host.add_mi300x(0, "0000:41:00.0", 0x946d_7e1e_f9b1_72dd);
    host.add_mi300x(1, "0000:42:00.0", 0x00c0_ffee_1234_5678);
    host.add_intel(0, "0000:81:00.0", 0xE20B, 0);
    Some(host)
}

impl Host {
    /// Sets a value of a simulated driver in one step, so it can be done while the program runs.
    pub fn set(&self, key: &str, value: impl AsRef<[u8]>) {
        self.write(&format!("machine/{key}.new"), value);
        std::fs::rename(
            self.path(&format!("machine/{key}.new")),
            self.path(&format!("machine/{key}")),
        )
        .unwrap();
    }

    /// Writes lines of `name value` as files in a folder.
    pub fn fill(&self, folder: &str, lines: &str) {
        for line in lines.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (name, value) = line.split_once(' ').unwrap_or((line, ""));
            let ending = if folder.starts_with("root") { "\n" } else { "" };
            self.write(&format!("{folder}/{name}"), format!("{value}{ending}"));
        }
    }

    pub fn remove(&self, name: &str) {
        let path = self.path(name);
        if path.is_dir() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) }
            .unwrap();
    }

    pub fn link(&self, name: &str, target: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
    }

    /// A GPU on the bus. Returns its folder.
    pub fn add_to_bus(&self, pci: &str, (maker, device): (u32, u32), driver: &str) -> String {
        let folder = format!("root/sys/bus/pci/devices/{pci}");
        self.fill(
            &folder,
            &format!("vendor {maker:#06x}\ndevice {device:#06x}\nclass 0x030200\nnuma_node 1"),
        );
        let driver = if driver.is_empty() { String::new() } else { format!("DRIVER={driver}\n") };
        self.write(
            &format!("{folder}/uevent"),
            format!("{driver}PCI_ID={maker:04X}:{device:04X}\nPCI_SLOT_NAME={pci}\n"),
        );
        folder
    }

    /// Gives a card on the bus its `cardN`, its render node and their links.
    fn add_drm(&self, pci: &str, minor: usize) {
        for node in [format!("card{}", minor - 128), format!("renderD{minor}")] {
            self.link(
                &format!("root/sys/class/drm/{node}/device"),
                &format!("../../../bus/pci/devices/{pci}"),
            );
            self.write(&format!("root/sys/bus/pci/devices/{pci}/drm/{node}/dev"), "");
        }
        self.write(&format!("root/dev/dri/renderD{minor}"), "");
    }

    pub fn add_h100(&self, index: usize) {
        let bus = format!("{:02x}", 0x11 + index);
        self.set("nvidia/version", "580.65.06");
        self.fill(
            &format!("machine/nvidia/{index}"),
            &include_str!("../simulators/h100.txt").replace("{bus}", &bus),
        );
        self.add_to_bus(&format!("0000:{bus}:00.0"), (0x10DE, 0x2330), "nvidia");
    }

    /// Puts a card in MIG mode, where it refuses to tell its memory, and gives it an instance.
    pub fn add_mig(&self, card: usize, slot: usize, uuid: &str) {
        self.fill(
            &format!("machine/nvidia/{card}"),
            "mig 1\nmemory !4\nutilization !3\nprocesses !4",
        );
        let instance = format!(
            "name NVIDIA H100 80GB HBM3 MIG 1g.10gb\nuuid {uuid}\ngpu_instance {}\ncompute_instance 0\nmemory {} {GIB}\nprocesses 77{slot} 1000",
            slot + 1,
            10 * GIB
        );
        self.fill(&format!("machine/nvidia/{card}/mig{slot}"), &instance);
    }

    /// The KFD node `index + 1` with the render node `128 + index`. A function above 0 is a partition.
    pub fn add_mi300x(&self, index: usize, pci: &str, unique_id: u64) {
        let hex = |range: std::ops::Range<usize>| u64::from_str_radix(&pci[range], 16).unwrap();
        let (location, minor) = (hex(5..7) << 8 | hex(8..10) << 3 | hex(11..12), 128 + index);
        let nodes = "root/sys/class/kfd/kfd/topology/nodes";
        self.write(
            &format!("{nodes}/0/properties"),
            "cpu_cores_count 8\nsimd_count 0\nlocation_id 0\ndomain 0\n",
        );
        self.write(&format!("{nodes}/0/gpu_id"), "0\n");
        let node = format!("{nodes}/{}", index + 1);
        let properties = format!(
            "cpu_cores_count 0\nsimd_count 1216\nmem_banks_count 1\nio_links_count 0\nsimd_per_cu 4\narray_count 32\n\
             simd_arrays_per_engine 1\ncu_per_simd_array 10\ngfx_target_version 90402\nvendor_id 4098\ndevice_id 29857\n\
             location_id {location}\ndomain {}\ndrm_render_minor {minor}\nhive_id 0\nunique_id {unique_id}\n",
            hex(0..4)
        );
        self.write(&format!("{node}/properties"), properties);
        self.write(
            &format!("{node}/mem_banks/0/properties"),
            format!("heap_type 1\nsize_in_bytes {}\n", 24 * GIB),
        );
        self.fill(&node, &format!("gpu_id {}\nname ip discovery", 5000 + index));
        self.write("root/dev/kfd", "");
        for folder in [
            "root/sys/class/kfd/kfd/proc",
            &format!("{node}/io_links"),
            &format!("{nodes}/0/io_links"),
        ] {
            std::fs::create_dir_all(self.path(folder)).unwrap();
        }
        let smi = format!(
            "unique_id {unique_id:016x}\nlocation {}\nuuid aaff74a1-0000-1000-80bb-{index:012x}\necc 3 0\nthrottle 0 50",
            hex(0..4) << 32 | location
        );
        self.fill(&format!("machine/amd/{index}"), &smi);
        if hex(11..12) > 0 {
            return self.write(&format!("root/dev/dri/renderD{minor}"), "");
        }
        let folder = self.add_to_bus(pci, (0x1002, 0x74A1), "amdgpu");
        self.add_drm(pci, minor);
        self.fill(
            &folder,
            &format!(
                "mem_info_vram_total {}\nmem_info_vram_used {}\nunique_id {unique_id:016x}",
                192 * GIB,
                2 * GIB
            ),
        );
        self.fill(
            &folder,
            "gpu_busy_percent 17\nserial_number 692251001124\nvbios_version 113-M3000100-102\npcie_replay_count 2
             current_link_speed 32.0 GT/s PCIe\nmax_link_speed 32.0 GT/s PCIe\ncurrent_link_width 16\nmax_link_width 16",
        );
        self.fill(
            &format!("{folder}/hwmon/hwmon{index}"),
            "name amdgpu\nin0_label vddgfx\ntemp2_input 47000\ntemp2_label junction\ntemp3_input 39000\ntemp3_label mem
             power1_input 141000000\npower1_cap 750000000\nfreq1_input 2100000000\nfreq2_input 1300000000",
        );
    }

    /// A card under the xe driver, with the render node `160 + index`, and as Sysman sees it.
    pub fn add_intel(&self, index: usize, pci: &str, device_id: u32, tiles: usize) {
        let folder = self.add_to_bus(pci, (0x8086, device_id), "xe");
        self.add_drm(pci, 160 + index);
        self.fill(
            &format!("{folder}/hwmon/hwmon9"),
            "temp2_label pkg\ntemp2_input 54000\ntemp3_label vram\ntemp3_input 56000",
        );
        let uuid = |last: usize| format!("86800be2-0000-0000-{}00-{last:012x}", &pci[5..7]);
        let (card, sensors) = (
            format!("machine/intel/{index}"),
            "load 40\ntemperature 61\nclocks 2850 2375 1\nerrors 4 0",
        );
        self.fill(
            &card,
            &format!(
                "pci {pci}\ndevice_id {device_id}\nuuid {}\nname Intel(R) Arc(TM) B580 Graphics",
                uuid(0)
            ),
        );
        self.fill(&card, "energy 120 190\nfirmware 21.1137\nprocess 555 1048576\nwidth 16");
        for tile in 0..tiles.max(1) {
            let clock = format!(
                "act_freq {}\nthrottle/reason_thermal {tile}\nthrottle/reason_pl1 1",
                900 + tile
            );
            self.fill(&format!("{folder}/tile{tile}/gt{tile}/freq0"), &clock);
            let own = if tiles == 0 { card.clone() } else { format!("{card}/tile{tile}") };
            self.fill(
                &own,
                &format!("{sensors}\nmemory {} {}", 12 * GIB, (11 - tile as u64) * GIB),
            );
            self.fill(&own, &format!("uuid {}", uuid(if tiles == 0 { 0 } else { tile + 1 })));
        }
    }

    /// What `ls --json` lists with these flags, without the CPU.
    #[track_caller]
    pub fn gpus(&self, flags: &str) -> Value {
        let listing = self.json(&format!("ls {flags}"), 0);
        listing["devices"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|device| device["id"] != "cpu")
            .cloned()
            .collect()
    }
}

/// Asserts that `found` has every field of `expected`, and lists those that differ.
#[track_caller]
pub fn assert_has(found: &Value, expected: Value) {
    let differs = |(name, value): &(&String, &Value)| {
        found.pointer(&format!("/{}", name.replace('.', "/"))) != Some(value)
    };
    let wrong: Vec<_> = expected.as_object().unwrap().iter().filter(differs).collect();
    assert!(wrong.is_empty(), "expected {wrong:?} in {found}");
}

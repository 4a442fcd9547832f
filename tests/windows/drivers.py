"""The simulated drivers as DLLs, and a machine whose cards are in Wine's registry."""

import shutil
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

from wine import CACHE, HERE, compile_c

SIMULATORS = HERE.parent / "simulators"
GIB = 2**30
VENDORS = {"nvidia": 0x10DE, "amd": 0x1002, "intel": 0x8086, "other": 0x1ED5}
PCI = r"HKEY_LOCAL_MACHINE\System\CurrentControlSet\Enum\PCI"
DISPLAY_CLASS = "{4d36e968-e325-11ce-bfc1-08002be10318}"
# The sets and numbers of devpkey.h.
DEVICE = "{A45C254E-DF1C-4EFD-8020-67D146A850E0}"
STATUS = "{4340A6C5-93FA-4706-972C-7B648008A5A7}"
DRIVER = "{A8B865DD-2E3D-4094-AD97-E593A70C75D6}"
GPU = "{60B193CB-5276-4D0F-96FC-F173ABAD3EC6}"
UINT32, UINT64, STRING, STRINGS = 0x7, 0x9, 0x12, 0x2012


def build(folder):
    """Fills the folder with the DLLs."""
    headers = folder / "include"
    for name in ("dlfcn.h", "sys/mman.h", "ucontext.h", "features.h", "bits/auxv.h"):
        (headers / name).parent.mkdir(parents=True, exist_ok=True)
        (headers / name).touch()
    (headers / "elf.h").symlink_to("/usr/include/elf.h")
    for name in ("hip", "level_zero"):
        (headers / name).symlink_to(CACHE / "trixie/usr/include" / name)
    common = ["-w", "-static", "-pthread", "-include", HERE / "posix.h", "-I", headers]
    nvidia = ["-I", CACHE / "nvidia/nvidia/cu13/include"]
    newer_hip = ["-I", CACHE / "triton/triton/backends/amd/include"]
    compile_c(HERE / "hip_properties.c", folder / "properties.o", "-c", *newer_hip, *common)
    # On Windows the Lt library is a file of its own, which the other needs and does not export.
    (folder / "needs_lt.c").write_text(
        "#undef cublasLtCreate\nvoid cublasLtCreate(), *lt = cublasLtCreate;"
    )
    classic = ["Create_v2", "SetStream_v2", "GetProperty", "SetMathMode", "GemmEx"]
    (folder / "cublas.def").write_text("EXPORTS\n" + "".join(f"cublas{it}\n" for it in classic))
    wanted = {
        "nvcuda.dll": [SIMULATORS / "cuda.c", *nvidia],
        "amdhip64_7.dll": [SIMULATORS / "hip.c", folder / "properties.o"],
        "nvml.dll": [SIMULATORS / "nvml.c", *nvidia],
        "cublasLt64_13.dll": [SIMULATORS / "blas.c", *nvidia],
        "libhipblas.dll": [SIMULATORS / "blas.c", "-DROCM=7"],
        "ze_loader.dll": [SIMULATORS / "level_zero.c", "-Wl,--export-all-symbols"],
        "dxgi.dll": [HERE / "dxgi.c", "-w", "-static", "-pthread"],
    }

    def make(name, source, *flags):
        compile_c(source, folder / name, "-shared", *flags, *([] if "dxgi" in name else common))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda name: make(name, *wanted[name]), wanted))
    parts = [folder / it for it in ("needs_lt.c", "cublas.def", "cublasLt64_13.dll")]
    make("cublas64_13.dll", SIMULATORS / "blas.c", *nvidia, "-DcublasLtCreate=unused", *parts)
    between = [
        SIMULATORS / "opencl.c",
        f'-DSIMULATORS="{SIMULATORS}"',
        "-Wl,--no-as-needed",
        "-l:libOpenCL.so.1",
    ]
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-w", "-o", folder / "opencl.so", *between], check=True
    )
    return folder


def _property(key, number, kind, value):
    data = {
        UINT32: lambda: struct.pack("<I", value),
        UINT64: lambda: struct.pack("<Q", value),
        STRING: lambda: f"{value}\0".encode("utf-16-le"),
        STRINGS: lambda: f"{value}\0\0".encode("utf-16-le"),
    }[kind]()
    return rf"\Properties\{key}\{number:04X}]" + f"\n@=hex({0xFFFF0000 | kind:x}):{data.hex(',')}\n"


class Machine:
    def __init__(self, wine, libraries, folder):
        self.wine, self.libraries, self.folder, self.installed = wine, libraries, folder, []
        folder.mkdir()
        self.install("dxgi.dll")

    def install(self, name, *, like=None, folder=None):
        (folder := folder or self.wine.system).mkdir(parents=True, exist_ok=True)
        self.installed.append(folder / name)
        shutil.copy(self.libraries / (like or name), folder / name)

    def _register(self, text):
        (self.folder / "change.reg").write_text(f"REGEDIT4\n\n{text}")
        self.wine.run("import", self.folder / "change.reg", program="reg")

    def empty(self):
        for path in self.installed:
            path.unlink(missing_ok=True)
        self._register(f"[-{PCI}]\n")

    def _add(self, kind, files):
        card = self.folder / kind / str(len(list(self.folder.glob(f"{kind}/[0-9]"))))
        card.mkdir(parents=True)
        for name, value in files.items():
            (card / name).write_text(str(value))
        return card

    def plug(self, vendor, bus, *, slot=0, device=0x2330, service="own", problem=0):
        """Puts a card on the bus."""
        ids = f"VEN_{VENDORS[vendor]:04X}&DEV_{device:04X}"
        properties = [
            (DEVICE, 3, STRINGS, rf"PCI\{ids}" + "\0" + rf"PCI\{ids}&CC_0300"),
            (DEVICE, 6, STRING, service),
            (DEVICE, 23, UINT32, bus),
            (DEVICE, 30, UINT32, slot << 16),
            (STATUS, 3, UINT32, problem),
            (DRIVER, 3, STRING, "32.0.101.6881"),
            (GPU, 2, UINT64, 1000 + bus),
        ]
        key = rf"[{PCI}\{ids}\{bus}"
        text = f'{key}]\n"ClassGUID"="{DISPLAY_CLASS}"\n'
        self._register(text + "".join(key + _property(*it) for it in properties))

    def adapter(self, vendor, bus, name, *, memory=8 * GIB, device=0x2330, slot=0):
        """Puts a card on the bus and in DXGI's list, and returns its folder there."""
        self.plug(vendor, bus, device=device, slot=slot)
        files = {"name": name, "ids": f"{VENDORS[vendor]} {device}", "luid": 1000 + bus}
        return self._add("display", files | {"memory": f"{memory} {4 * GIB}", "budget": memory})

    def h100(self, bus=0x11):
        """Its folder. Alone it is no display adapter, as in MCDM mode."""
        self.install("nvml.dll"), self.install("nvcuda.dll")
        lines = (SIMULATORS / "h100.txt").read_text().replace("{bus}", f"{bus:02x}").splitlines()
        card = self._add("nvidia", dict(it.split(" ", 1) for it in lines) | {"no_ipc": ""})
        (card.parent / "version").write_text("580.88")
        return card

    def pocl(self, **faults):
        """The host's PoCL through Wine's OpenCL.dll. Returns the variables that a command needs."""
        self.install("opencl.dll", like=self.wine.system.parents[2] / "opencl.dll")
        variables = {"OCL_ICD_VENDORS": "/etc/OpenCL/vendors/pocl.icd"}
        return variables | {"LD_PRELOAD": str(self.libraries / "opencl.so")} | faults

    def cublas(self, folder):
        self.install("cublasLt64_13.dll", folder=folder)
        self.install("cublas64_13.dll", folder=folder)

    def radeon(self, bus):
        """Its folder."""
        self.install("amdhip64_7.dll")
        self.adapter("amd", bus, "Radeon by DXGI", memory=24 * GIB, device=0x744C)
        files = {"name": "AMD Radeon RX 7900 XTX", "target": "gfx1100:xnack-", "location": bus << 8}
        files |= {"gfx_target_version": 110000, "unique_id": f"{bus:016x}", "no_ipc": ""}
        return self._add("amd", files | {"memory": f"{24 * GIB} 0"})

    def arc(self, bus):
        self.install("ze_loader.dll")
        self.adapter("intel", bus, "Arc by DXGI", memory=12 * GIB, device=0xE20B)
        files = {"name": "Intel(R) Arc(TM) B580 Graphics", "pci": f"0000:{bus:02x}:00.0"}
        return self._add("intel", files | {"uuid": f"{bus:032x}", "device_id": 0xE20B})

//! Which backend drives which device.

use accelkit_driver::Blas;
use accelkit_model::{Device, EnvChange, OpenclDevice, Vendor};
use accelkit_os::display::WDDM;
use serde::{Deserialize, Serialize};

use crate::expected::{Expected, Preference};
use crate::microbench::MicrobenchRuntime;
use crate::runtime::Runtime;
use crate::validated::Validated;
use crate::wddm::Wddm;
use crate::{
    Backend, Capabilities, Error, Gemm, Isa, Microbench, Offer, Precision, Priority, Size, cpu,
    cuda, gpu, hip, onednn, opencl,
};

const ENGINE: &str = "ACCELKIT_ENGINE";
/// These make libraries compute in another precision than the one asked for.
const OVERRIDES: [&str; 4] = [
    "NVIDIA_TF32_OVERRIDE",
    "CUBLAS_EMULATE_SINGLE_PRECISION",
    "CUBLAS_EMULATE_DOUBLE_PRECISION",
    "HIPBLASLT_OVERRIDE_COMPUTE_TYPE_XF32",
];

/// All that a worker needs in order to open a backend.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Target {
    Cpu {
        threads: usize,
        isa: Isa,
    },
    OnednnCpu {
        threads: usize,
    },
    Opencl(OpenclDevice, Preference),
    /// A vendor's GPU, which only a process that is pinned to it can open.
    Pinned(Expected),
}

impl Target {
    /// `threads` applies to the CPU, and defaults to all that this process may use.
    pub fn for_device(device: &Device, threads: Option<usize>) -> Result<Self, String> {
        let engine =
            std::env::var_os(ENGINE).unwrap_or_default().to_string_lossy().trim().to_lowercase();
        let preference = match engine.as_str() {
            "" | "onednn" => Preference::Library,
            "matrix" => Preference::Matrix,
            "portable" => Preference::Portable,
            _ => {
                let known = "matrix, portable, onednn";
                return Err(format!("{ENGINE} is {engine:?}, but the engines are {known}"));
            }
        };
        let threads = threads.unwrap_or_else(cpu::available_threads);
        Ok(match (device.id.vendor, &device.opencl) {
            (Vendor::Cpu, _) if engine == "onednn" => Self::OnednnCpu { threads },
            (Vendor::Cpu, _) => Self::Cpu { threads, isa: Isa::from_environment()? },
            (Vendor::Opencl, Some(device)) => Self::Opencl(device.clone(), preference),
            _ => Self::Pinned(Expected {
                id: device.id,
                uuid: device.uuid.clone(),
                pci: device.pci,
                ordinal: 0,
                architecture: device.readings.architecture.clone().unwrap_or_default(),
                preference,
                library_error: None,
            }),
        })
    }

    /// Adds to a device's pin what its libraries need.
    pub fn environment(&self, mut pin: EnvChange) -> EnvChange {
        pin.unset.extend(OVERRIDES.map(str::to_owned));
        if let Self::OnednnCpu { threads } = self {
            pin.set.insert("OMP_NUM_THREADS".to_owned(), threads.to_string());
        }
        let is_intel = matches!(self, Self::Pinned(gpu) if gpu.id.vendor == Vendor::Intel);
        let path = (is_intel || matches!(self, Self::OnednnCpu { .. }))
            .then(|| Blas::Onednn.loader_path());
        pin.set.extend(path.flatten().map(|path| ("LD_LIBRARY_PATH".to_owned(), path)));
        pin
    }

    /// The survey, where it can be had without opening the backend.
    pub fn known_capabilities(&self, size: Size) -> Option<Capabilities> {
        match self {
            Self::Cpu { isa, .. } => Some(cpu::capabilities(*isa, size)),
            // Only the process that has opened it is told its budget.
            Self::Opencl(device, _) if WDDM && device.gpu => None,
            Self::Opencl(device, preference) => {
                Some(opencl::capabilities(device, *preference, size))
            }
            Self::OnednnCpu { .. } | Self::Pinned(_) => None,
        }
    }

    /// A survey that is hopeful wherever only the open backend knows.
    pub fn guess_capabilities(&self, size: Size, has_fp64: bool) -> Capabilities {
        let hope =
            Offer { engine: String::new(), matrix_units: false, untried: false, library: false };
        let offer = |precision| match precision {
            Precision::Fp64 if !has_fp64 => Err(String::new()),
            _ => Ok(hope.clone()),
        };
        self.known_capabilities(size).unwrap_or_else(|| Capabilities {
            queue_depth: gpu::QUEUE_DEPTH,
            ..Capabilities::new(offer)
        })
    }

    /// The device memory that the backend itself holds while it is prepared for `gemm`.
    pub fn workspace_bytes(&self, gemm: Gemm, capabilities: &Capabilities) -> u64 {
        match self {
            Self::Cpu { threads, isa } => cpu::workspace_bytes(gemm, *threads, *isa),
            Self::OnednnCpu { .. } => 0,
            Self::Opencl(..) => opencl::WORKSPACE_BYTES,
            Self::Pinned(_) if capabilities.keeps_outputs => {
                (onednn::reference_bytes(gemm) as u64).saturating_add(gpu::WORKSPACE_BYTES as u64)
            }
            Self::Pinned(_) => gpu::WORKSPACE_BYTES as u64,
        }
    }

    /// The same, but never loading its vendor's library. `None` if it would not anyway.
    pub fn without_library(&self, cause: &str) -> Option<Self> {
        let Self::Pinned(gpu) = self else { return None };
        let library_error = Some(cause.to_owned());
        gpu.wants_library().then(|| Self::Pinned(Expected { library_error, ..gpu.clone() }))
    }

    /// The same, for a process that sees so many of its vendor's GPUs before it.
    pub fn at_ordinal(&self, ordinal: usize) -> Self {
        match self {
            Self::Pinned(gpu) => Self::Pinned(Expected { ordinal: ordinal as i32, ..gpu.clone() }),
            other => other.clone(),
        }
    }

    /// This one, and then those that prefer each of the device's other engines.
    pub fn for_each_engine(&self) -> Vec<Self> {
        let own_kernels = [Preference::Matrix, Preference::Portable].into_iter();
        let others: Vec<Self> = match self {
            &(Self::Cpu { threads, .. } | Self::OnednnCpu { threads }) => {
                Isa::supported().into_iter().map(|isa| Self::Cpu { threads, isa }).collect()
            }
            Self::Opencl(device, _) => vec![Self::Opencl(device.clone(), Preference::Portable)],
            Self::Pinned(gpu) => {
                let library_error = Some("it is left out".to_owned());
                let plain = Expected { library_error, ..gpu.clone() };
                own_kernels
                    .map(|preference| Self::Pinned(Expected { preference, ..plain.clone() }))
                    .collect()
            }
        };
        [self.clone()].into_iter().chain(others.into_iter().filter(|it| it != self)).collect()
    }

    /// The target whose kernels write and check patterns on the device itself, which oneDNN cannot.
    pub fn for_patterns(&self) -> Self {
        match self {
            Self::Pinned(gpu) if gpu.id.vendor == Vendor::Intel => {
                Self::Pinned(Expected { preference: Preference::Portable, ..gpu.clone() })
            }
            other => other.clone(),
        }
    }

    /// Starts the device's runtime. Only a worker process should do this.
    pub fn open(&self, priority: Priority) -> Result<Box<dyn Backend>, Error> {
        let backend = self.open_runtime(priority)?;
        match self {
            Self::Pinned(gpu) if WDDM => {
                let is_tcc = gpu.id.vendor == Vendor::Nvidia && cuda::is_in_tcc_mode(gpu);
                Wddm::around(backend, gpu.pci, gpu.id.vendor.pci_id(), is_tcc)
            }
            Self::Opencl(it, _) if WDDM && it.gpu => {
                Wddm::around(backend, it.identity.pci, it.vendor_id, false)
            }
            _ => Ok(backend),
        }
    }

    fn open_runtime(&self, priority: Priority) -> Result<Box<dyn Backend>, Error> {
        match self {
            Self::Cpu { threads, isa } => cpu::Cpu::open(*threads, *isa).map(boxed),
            Self::OnednnCpu { threads } => onednn::Onednn::on_cpu(*threads).map(boxed),
            Self::Opencl(device, preference) => {
                opencl::Opencl::open(device, *preference, priority).map(boxed)
            }
            Self::Pinned(gpu) => match open_pinned(gpu, priority)? {
                Ok(native) => Ok(boxed(native)),
                Err(device)
                    if gpu.id.vendor == Vendor::Intel && gpu.preference == Preference::Library =>
                {
                    open_intel(gpu, &device, priority)
                }
                Err(device) => opencl::Opencl::open_pinned(&device, gpu, priority).map(boxed),
            },
        }
    }

    /// As [`Self::open`], but with no matrix library: only our own kernels will run.
    pub fn open_microbench(&self) -> Result<Box<dyn Microbench>, Error> {
        fn boxed(runtime: impl MicrobenchRuntime + 'static) -> Box<dyn Microbench> {
            Box::new(Validated::new(runtime))
        }
        let through_opencl = |device: &OpenclDevice| {
            opencl::Opencl::open(device, Preference::Portable, Priority::Normal).map(boxed)
        };
        match self {
            Self::Cpu { threads, isa } => cpu::Cpu::open(*threads, *isa).map(boxed),
            Self::OnednnCpu { threads } => cpu::Cpu::open(*threads, Isa::supported()[0]).map(boxed),
            Self::Opencl(device, _) => through_opencl(device),
            Self::Pinned(gpu) => {
                match open_pinned(
                    &Expected { preference: Preference::Portable, ..gpu.clone() },
                    Priority::Normal,
                )? {
                    Ok(native) => Ok(boxed(native)),
                    Err(device) => through_opencl(&device),
                }
            }
        }
    }
}

fn boxed(runtime: impl Runtime + 'static) -> Box<dyn Backend> {
    Box::new(Validated::new(runtime))
}

/// Through oneDNN, or else with our own kernels.
fn open_intel(
    gpu: &Expected,
    device: &OpenclDevice,
    priority: Priority,
) -> Result<Box<dyn Backend>, Error> {
    let opened = if gpu.wants_library() { onednn::Onednn::on_gpu(gpu, device) } else { Ok(None) };
    let library_error = match opened {
        Ok(Some(library)) => return Ok(boxed(library)),
        Ok(None) => gpu.library_error.clone(),
        Err(error @ accelkit_driver::Error::Unloadable { .. }) => Some(error.to_string()),
        Err(error) => return Err(Error::at_start(error)),
    };
    let gpu = Expected { library_error, ..gpu.clone() };
    opencl::Opencl::open_pinned(device, &gpu, priority).map(boxed)
}

/// The vendor's own runtime where it is installed, and otherwise the GPU as OpenCL offers it.
fn open_pinned(
    gpu: &Expected,
    priority: Priority,
) -> Result<Result<gpu::Gpu, OpenclDevice>, Error> {
    let native = match gpu.id.vendor {
        Vendor::Nvidia => cuda::open(gpu, priority),
        Vendor::Amd => hip::open(gpu, priority),
        _ => Err(Error::NoRuntime(String::new())),
    };
    let Err(Error::NoRuntime(missing)) = native else { return native.map(Ok) };
    tracing::info!("{} is looked for under OpenCL. {missing}", gpu.id);
    opencl::find_pinned(gpu, &missing).map(Err)
}

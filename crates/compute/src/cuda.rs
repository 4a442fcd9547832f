//! NVIDIA's GPUs: the CUDA driver, cuBLAS, and our kernels as PTX.
#![allow(unsafe_code)]

use std::rc::Rc;

use accelkit_driver::cuda::{Cuda, blas};
use accelkit_driver::gpu::{Identity, Kernel, Runtime};
use accelkit_model::Logged;

use crate::expected::Expected;
use crate::gpu::{Gpu, Program, Vendor};
use crate::{Error, Precision, Priority};

macro_rules! ptx {
    ($name:literal) => {
        concat!(include_str!(concat!("../../../kernels/ptx/", $name, ".ptx")), "\0")
    };
}

struct Nvidia {
    /// Such as 90.
    capability: i32,
}

pub(crate) fn open(expected: &Expected, priority: Priority) -> Result<Gpu, Error> {
    let cuda = Cuda::start().map_err(Error::at_start)?;
    let runtime = cuda.open(expected.ordinal).map_err(Error::at_start)?;
    let capability = cuda.capability(expected.ordinal).map_err(Error::at_start)?;
    let vendor = Box::new(Nvidia { capability });
    Gpu::open(runtime, vendor, (expected, priority), |stream| blas::open(cuda, Rc::clone(stream)))
}

pub(crate) fn is_in_tcc_mode(expected: &Expected) -> bool {
    Cuda::start().and_then(|cuda| cuda.is_in_tcc_mode(expected.ordinal)).logged() == Some(true)
}

impl Vendor for Nvidia {
    fn names(&self) -> [&'static str; 3] {
        ["cuda", "cublas", "cublaslt"]
    }

    fn advice(&self) -> &'static str {
        "Install the CUDA toolkit, or activate a Python environment that has torch or nvidia-cublas."
    }

    fn architecture(&self) -> String {
        format!("sm_{}", self.capability)
    }

    fn confirm(&self, identity: &Identity, expected: &Expected) -> Result<String, Error> {
        let uuid = uuid::Uuid::from_bytes(identity.uuid).to_string();
        // A MIG instance that has only its older name cannot be told by UUID.
        let is_right = match expected.uuid.as_ref().filter(|name| !name.contains('/')) {
            Some(name) => name.to_lowercase().ends_with(&uuid),
            None => identity.pci.parse().ok() == expected.pci,
        };
        let seen = format!("{uuid} at {}", identity.pci);
        if !is_right {
            return Err(Error::wrong_device(expected, &seen));
        }
        Ok(seen)
    }

    /// Each generation so far has kept the types of the one before.
    fn presumably_has(&self, _precision: Precision) -> bool {
        true
    }

    fn suggestions_repeat(&self) -> bool {
        true
    }

    fn load(&self, runtime: &Runtime, program: Program) -> Result<Kernel, accelkit_driver::Error> {
        let text = match program {
            Program::Digest => ptx!("digest"),
            Program::Pattern => ptx!("pattern"),
            Program::Tick => ptx!("tick"),
            Program::Triad => ptx!("triad"),
            Program::Gemm(Precision::Fp64) => ptx!("gemm_f64"),
            Program::Gemm(Precision::Fp16) => ptx!("gemm_f16"),
            Program::Gemm(Precision::Bf16) => ptx!("gemm_bf16"),
            Program::Gemm(_) => ptx!("gemm_f32"),
        };
        // SAFETY: it is PTX, and ends in NUL.
        unsafe { runtime.kernel(text.as_bytes(), program.entry()) }
    }
}

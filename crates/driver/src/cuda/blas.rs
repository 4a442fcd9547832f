//! cuBLAS and cuBLASLt.

use std::rc::Rc;

use accelkit_model::Logged;

use super::Cuda;
use super::blas_sys::*;
use super::sys::CUstream;
use crate::abi::{Returned, output};
use crate::gpu::matrices::{Cleanup, Gemm, Kept, MAX_SUGGESTIONS, device_pointer};
use crate::gpu::{Algorithm, Format, Matrices, Memory, Shape, Stream};
use crate::library::Library;
use crate::loaded::note_version;
use crate::{Error, ErrorKind, places};

const DEFAULT_ALGORITHM: u32 = CUBLAS_GEMM_DEFAULT as u32;

/// The first release with kernels for a compute capability, where that is later than 12.0.
fn oldest_for(capability: i32) -> [i32; 2] {
    match capability {
        103 | 121 => [12, 9],
        100.. => [12, 8],
        _ => [12, 0],
    }
}

fn version(library: Library) -> Option<[i32; 3]> {
    let table = Table::of(library);
    // SAFETY: the pointer is to a live value.
    let part = |which| output(|out| check(unsafe { table.cublasGetProperty(which, out) })).logged();
    Some([part(MAJOR_VERSION)?, part(MINOR_VERSION)?, part(PATCH_LEVEL)?])
}

/// Opens the first cuBLAS that both the driver and the GPU can run. It lives as long as the process.
pub fn open(cuda: Cuda, stream: Rc<Stream>) -> Result<Box<dyn Matrices>, Error> {
    let capability = cuda.capability(0)?;
    let takes_13 = cuda.version()? >= 13000 && capability >= 75;
    let names = &["libcublas.so.13", "libcublas.so.12"][usize::from(!takes_13)..];
    let knows_the_gpu = |library| match version(library) {
        Some([major, minor, _]) if [major, minor] < oldest_for(capability) => {
            Err(format!("version {major}.{minor} is too old for sm_{capability}"))
        }
        _ => Ok(()),
    };
    // SAFETY: the closure keeps nothing of the library.
    let library = unsafe { Library::open_if(names, places::cuda, &knows_the_gpu)? };
    version(library).inspect(|numbers| note_version("libcublas", numbers));
    // cuBLAS has loaded its own cuBLASLt. On Linux, one table finds both.
    let table = Table::load(library);
    let apart = || Library::present("libcublasLt").map(Table::load);
    let lt = table.has("cublasLtCreate").then_some(table).or_else(apart).unwrap_or(table);
    // SAFETY: the stream is kept with the handle, and the pointers are to live values.
    unsafe {
        let handle = output(|out| check(table.cublasCreate_v2(out)))?;
        check(table.cublasSetStream_v2(handle, CUstream(stream.handle())))?;
        check(table.cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION))?;
        let lt = Some((lt, output(|out| check(lt.cublasLtCreate(out)))?));
        Ok(Box::new(Handles { table, handle, lt, stream }))
    }
}

fn gemm(_: &Table) -> Gemm<cublasHandle_t, Table> {
    Table::cublasGemmEx
}

struct Handles {
    table: &'static Table,
    handle: cublasHandle_t,
    lt: Option<(&'static Table, cublasLtHandle_t)>,
    stream: Rc<Stream>,
}

fn check(returned: Result<Returned<u32>, Error>) -> Result<(), Error> {
    let Returned { function, value } = returned?;
    let (kind, meaning) = match value {
        CUBLAS_STATUS_SUCCESS => return Ok(()),
        CUBLAS_STATUS_ALLOC_FAILED => (ErrorKind::OutOfMemory, "out of memory"),
        CUBLAS_STATUS_NOT_SUPPORTED | CUBLAS_STATUS_ARCH_MISMATCH => {
            (ErrorKind::Unsupported, "not supported on this GPU")
        }
        CUBLAS_STATUS_EXECUTION_FAILED | CUBLAS_STATUS_MAPPING_ERROR => {
            (ErrorKind::Lost, "the GPU did not take the work")
        }
        CUBLAS_STATUS_INVALID_VALUE => (ErrorKind::Other, "invalid value"),
        _ => (ErrorKind::Other, "cuBLAS error"),
    };
    Err(Error::call(function, value, meaning, kind))
}

/// The types of the inputs and of the output, and that of the arithmetic.
fn types(format: Format) -> (u32, u32, u32) {
    let into_fp32 = |input| (input, CUDA_R_32F, CUBLAS_COMPUTE_32F);
    match format {
        Format::F64 => (CUDA_R_64F, CUDA_R_64F, CUBLAS_COMPUTE_64F),
        Format::F32 => into_fp32(CUDA_R_32F),
        Format::Tf32 => (CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32),
        Format::F16 => into_fp32(CUDA_R_16F),
        Format::Bf16 => into_fp32(CUDA_R_16BF),
        Format::F8 | Format::F8Fnuz => into_fp32(CUDA_R_8F_E4M3),
        Format::I8 => (CUDA_R_8I, CUDA_R_32I, CUBLAS_COMPUTE_32I),
    }
}

implement_matrices! {
    Handles;
    constants CUstream, CUBLAS_OP_N, CUBLAS_OP_T, CUBLASLT_MATMUL_DESC_TRANSA,
        CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES;
    operation cublasLtMatmulDescCreate, cublasLtMatmulDescSetAttribute,
        cublasLtMatmulDescDestroy;
    layout cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy;
    preference cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceSetAttribute,
        cublasLtMatmulPreferenceDestroy,
        // Partial sums stay in the accumulator's type, and are added in a fixed order.
        [(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE)];
    product cublasLtMatmulHeuristicResult_t, cublasLtMatmulAlgoGetHeuristic, cublasLtMatmul;
}

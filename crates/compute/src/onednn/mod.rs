//! oneDNN, which reaches the matrix units of Intel's GPUs, and those of CPUs that have some.
//!
//! Our kernels cannot reach its SYCL memory, so digests are computed on the host. `references`
//! spares a GPU the wait for that.
#![allow(unsafe_code)]

mod pieces;
mod references;

use std::time::{Duration, Instant};

use accelkit_driver::onednn::{self, Matmul, Memory, Shape, sys};
use accelkit_model::OpenclDevice;
use pieces::{each_piece, set_every_bit};
use references::References;
pub(crate) use references::bytes as reference_bytes;

use crate::runtime::{Pending, Runtime, Span};
use crate::{
    Arch, Capabilities, Choice, Engine, Error, Exactness, Expected, Gemm, Mismatches, Offer,
    Pattern, Precision, Preference, Product, Size, digest, opencl,
};

/// Twice the int8 peak of a vector engine of a GPU, and of a core with AMX, at 4 GHz.
const CEILING_FLOPS_PER_ENGINE: f64 = 2.0 * 1024.0 * 4e9;
const CEILING_FLOPS_PER_THREAD: f64 = 2.0 * 2048.0 * 4e9;

pub(crate) struct Onednn {
    engine: onednn::Engine,
    /// How OpenCL, under the same pin, offers the GPU. `None` for the CPU.
    gpu: Option<OpenclDevice>,
    arch: Option<&'static Arch>,
    ceiling_flops: f64,
}

pub(crate) struct Plan {
    matmul: Matmul,
    references: Option<References>,
}

impl Onednn {
    pub(crate) fn on_cpu(threads: usize) -> Result<Self, Error> {
        let engine =
            onednn::Engine::open(false).map_err(|error| Error::Unavailable(error.to_string()))?;
        let engine = engine.ok_or_else(|| {
            Error::Unavailable("this oneDNN has no engine for the CPU".to_owned())
        })?;
        Ok(Self {
            engine,
            gpu: None,
            arch: None,
            ceiling_flops: CEILING_FLOPS_PER_THREAD * threads as f64,
        })
    }

    /// `None` if no oneDNN for GPUs is installed. It cannot name its device, so `device` stands in.
    pub(crate) fn on_gpu(
        expected: &Expected,
        device: &OpenclDevice,
    ) -> Result<Option<Self>, accelkit_driver::Error> {
        let engine = match onednn::Engine::open(true) {
            Err(accelkit_driver::Error::NotInstalled { .. }) => None,
            other => other?,
        };
        Ok(engine.map(|engine| Self {
            engine,
            gpu: Some(device.clone()),
            arch: Arch::named(&expected.architecture),
            ceiling_flops: CEILING_FLOPS_PER_ENGINE * device.compute_units.unwrap_or(4096) as f64,
        }))
    }

    fn choose(&self, Gemm { precision, size }: Gemm) -> Result<onednn::Choice, String> {
        let has_tf32 = self.arch.is_some_and(|arch| arch.has(Precision::Tf32));
        let (input, output) = match precision {
            Precision::Fp64 => (sys::dnnl_f64, sys::dnnl_f64),
            Precision::Fp32 => (sys::dnnl_f32, sys::dnnl_f32),
            Precision::Tf32 if has_tf32 => (sys::dnnl_f32, sys::dnnl_f32),
            Precision::Fp16 => (sys::dnnl_f16, sys::dnnl_f32),
            Precision::Bf16 => (sys::dnnl_bf16, sys::dnnl_f32),
            Precision::Int8 => (sys::dnnl_s8, sys::dnnl_s32),
            // oneDNN would accept these, and compute them in another type.
            _ => {
                return Err(format!("the device has no {precision} units"));
            }
        };
        let math = if precision == Precision::Tf32 {
            sys::dnnl_fpmath_mode_tf32
        } else {
            sys::dnnl_fpmath_mode_strict
        };
        let chosen = self.engine.choose(Shape {
            m: size.m,
            n: size.n,
            k: size.k,
            input,
            output,
            math,
            transpose_b: precision.transposes_b(),
        });
        // A reference implementation is no load, and takes minutes for one large product.
        let is_real =
            |choice: &onednn::Choice| !choice.name.split(':').any(|part| part.starts_with("ref"));
        match chosen {
            Ok(choice) if is_real(&choice) => Ok(choice),
            Err(old @ accelkit_driver::Error::MissingFunction(_)) => {
                Err(format!("this oneDNN is too old: {old}"))
            }
            _ => Err(format!("oneDNN has no fast {precision} product for this device")),
        }
    }

    fn offer(&self, precision: Precision) -> Offer {
        // Only some chips of Xe-LPG have them, so that architecture has no row.
        let listed = |gpu| opencl::xmx::units(gpu, Preference::Library, precision);
        let matrix_units = self.arch.is_some_and(|arch| arch.has_matrix_units(precision))
            || self.gpu.as_ref().and_then(listed).is_some();
        Offer {
            engine: "onednn".to_owned(),
            matrix_units,
            untried: false,
            library: self.gpu.is_some(),
        }
    }

    /// As [`each_piece`], for a `visit` that cannot fail.
    fn each_piece(
        &self,
        span: &Span<'_, Memory>,
        mut visit: impl FnMut(usize, &mut [u8]),
    ) -> Result<(), Error> {
        each_piece(&self.engine, span, |at, piece| {
            visit(at, piece);
            Ok(())
        })
    }
}

fn lacks_vnni() -> bool {
    #[cfg(target_arch = "x86_64")]
    return !(is_x86_feature_detected!("avx512vnni") || is_x86_feature_detected!("avxvnni"));
    #[cfg(not(target_arch = "x86_64"))]
    false
}

impl Runtime for Onednn {
    type Memory = Memory;
    type Plan = Plan;

    fn capabilities(&self, size: Size) -> Capabilities {
        let offer =
            |precision| self.choose(Gemm { precision, size }).map(|_| self.offer(precision));
        let limits =
            self.gpu.as_ref().map(|gpu| opencl::capabilities(gpu, Preference::Portable, size));
        let own = Capabilities::new(offer);
        let largest_buffer_bytes = limits.map_or(u64::MAX, |limits| limits.largest_buffer_bytes);
        Capabilities { largest_buffer_bytes, keeps_outputs: self.gpu.is_some(), ..own }
    }

    fn allocate(&self, bytes: usize) -> Result<Memory, Error> {
        let memory = self.engine.allocate(bytes)?;
        set_every_bit(&self.engine, &memory, bytes).map(|()| memory)
    }

    fn write(&self, to: Span<'_, Memory>, data: &[u8]) -> Result<(), Error> {
        self.each_piece(&to, |at, piece| piece.copy_from_slice(&data[at..][..piece.len()]))
    }

    fn read(&self, from: Span<'_, Memory>, out: &mut [u8]) -> Result<(), Error> {
        self.each_piece(&from, |at, piece| out[at..][..piece.len()].copy_from_slice(piece))
    }

    fn prepare(&self, gemm: Gemm, wanted: &Choice) -> Result<(Plan, Engine), Error> {
        if *wanted == Choice::Own {
            return Err(Error::Unavailable("oneDNN has no second engine beside it".to_owned()));
        }
        let choice = self.choose(gemm).map_err(Error::Unavailable)?;
        let peak = |gpu| opencl::peak_flops_per_cycle(gpu, self.arch, gemm);
        let mut engine = Engine {
            peak_flops_per_cycle: self.gpu.as_ref().and_then(peak),
            identity: self.gpu.as_ref().and_then(OpenclDevice::identity),
            ..Engine::new(
                self.offer(gemm.precision),
                choice.name.clone(),
                Exactness::of_onednn(gemm.precision, self.gpu.is_none() && lacks_vnni()),
                self.ceiling_flops,
            )
        };
        let matmul =
            self.engine.compile(choice).map_err(|error| Error::Unavailable(error.to_string()))?;
        // The CPU's memory is the host's, which digests it faster than it could compare it.
        let is_worthwhile = self.gpu.is_some() && reference_bytes(gemm) > 0;
        let references = is_worthwhile.then(|| References::new(&self.engine, gemm));
        let references = references.transpose().unwrap_or_else(|error| {
            engine.passed_over.push(format!(
                "oneDNN cannot compare products on the GPU, which will rest while the host checks \
                 each: {error}"
            ));
            None
        });
        Ok((Plan { matmul, references }, engine))
    }

    fn multiply(
        &self,
        Plan { matmul, .. }: &mut Plan,
        abc: &[Span<'_, Memory>; 3],
    ) -> Result<Duration, Error> {
        let start = Instant::now();
        // SAFETY: the spans are whole matrices of the prepared shape.
        unsafe {
            self.engine.multiply(matmul, abc.each_ref().map(|span| (span.memory, span.offset)))?
        };
        Ok(start.elapsed())
    }

    fn submit(&self, plan: &mut Plan, abc: &[Span<'_, Memory>; 3]) -> Result<Pending, Error> {
        let time = self.multiply(plan, abc)?;
        let digest = match &mut plan.references {
            Some(references) => references.digest(&self.engine, abc)?,
            None => self.digest(&abc[2])?,
        };
        Ok(Pending::Done(Product { time, digest }))
    }

    fn fill(&self, span: &Span<'_, Memory>, pattern: Pattern, first: u64) -> Result<(), Error> {
        self.each_piece(span, |at, piece| pattern.fill(piece, first + at as u64 / 8))
    }

    fn check(
        &self,
        span: &Span<'_, Memory>,
        pattern: Pattern,
        first: u64,
    ) -> Result<Mismatches, Error> {
        let mut all = Mismatches::default();
        self.each_piece(span, |at, piece| all.absorb(pattern.check(piece, first + at as u64 / 8)))?;
        Ok(all)
    }

    fn digest(&self, of: &Span<'_, Memory>) -> Result<u64, Error> {
        let mut sum = 0u64;
        self.each_piece(of, |at, piece| sum = sum.wrapping_add(digest(piece, at)))?;
        Ok(sum)
    }
}

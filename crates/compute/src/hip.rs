//! AMD's GPUs: HIP, hipBLAS, and our kernels compiled by hiprtc.
#![allow(unsafe_code)]

use std::rc::Rc;

use accelkit_driver::gpu::{Format, Identity, Kernel, Runtime};
use accelkit_driver::hip::{self, blas};
use accelkit_model::PciAddress;
use accelkit_os::display::WDDM;

use crate::expected::Expected;
use crate::gpu::{Gpu, Program, Vendor};
use crate::{Error, Precision, Priority};

/// hipBLASLt has kernels for these alone, and on others some releases abort.
const WITH_LT: [&str; 7] =
    ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1101", "gfx1200", "gfx1201"];

struct Amd {
    /// Such as `gfx942`.
    target: String,
}

pub(crate) fn open(expected: &Expected, priority: Priority) -> Result<Gpu, Error> {
    // On Windows, HIP comes with every card's driver: without its compiler, and knowing only some cards.
    let opened = if WDDM { hip::check_compiler() } else { Ok(()) };
    let runtime =
        opened.and_then(|()| hip::open(expected.ordinal)).map_err(|error| match error {
            _ if WDDM && error.is(hip::sys::hipErrorNoDevice) => {
                Error::NoRuntime(error.to_string())
            }
            _ => Error::at_start(error),
        })?;
    let target = expected.architecture.clone();
    let with_lt = WITH_LT.contains(&target.as_str());
    Gpu::open(runtime, Box::new(Amd { target }), (expected, priority), |stream| {
        blas::open(Rc::clone(stream), with_lt)
    })
}

impl Vendor for Amd {
    fn names(&self) -> [&'static str; 3] {
        ["hip", "hipblas", "hipblaslt"]
    }

    fn advice(&self) -> &'static str {
        "Install ROCm's hipBLAS, or activate a Python environment that has a ROCm build of torch."
    }

    fn architecture(&self) -> String {
        self.target.clone()
    }

    fn confirm(&self, identity: &Identity, expected: &Expected) -> Result<String, Error> {
        // The bytes are the id's hexadecimal digits. Partitions may share an id, and APUs have none.
        let uuid = format!("GPU-{}", accelkit_model::printable(&identity.uuid));
        let same_id = expected.uuid.as_ref().is_none_or(|own| *own == uuid);
        let address = identity.pci.parse::<PciAddress>().ok().zip(expected.pci);
        // Some releases give a partition's number as the function, and others give 0.
        let same_place = address.is_some_and(|(seen, card)| {
            seen == card
                || (PciAddress { function: 0, ..seen } == card
                    && expected.id.unit == Some(seen.function.into()))
        });
        let seen = format!("{uuid} at {}", identity.pci);
        if !(same_id && same_place) {
            return Err(Error::wrong_device(expected, &seen));
        }
        Ok(seen)
    }

    fn presumably_has(&self, precision: Precision) -> bool {
        !matches!(precision, Precision::Tf32 | Precision::Fp8)
    }

    fn fp8_format(&self) -> Format {
        if self.target == "gfx942" { Format::F8Fnuz } else { Format::F8 }
    }

    /// hipBLAS's own call takes the type of arithmetic for tf32, and then computes in fp32.
    fn needs_lt(&self, format: Format) -> bool {
        matches!(format, Format::Tf32 | Format::F8 | Format::F8Fnuz)
    }

    /// Some add their partial sums with atomics, and there is no setting against that.
    fn suggestions_repeat(&self) -> bool {
        false
    }

    fn load(&self, runtime: &Runtime, program: Program) -> Result<Kernel, accelkit_driver::Error> {
        // SAFETY: it is a whole code object.
        unsafe { runtime.kernel(&hip::compile(&program.source(), None)?, program.entry()) }
    }
}

//! AMD's cards as HIP lists them, on Windows.

use accelkit_driver::hip::{self, Properties};
use accelkit_model::{Found, Logged, Readings};

use crate::source::{Cards, FixedCard};

pub(super) fn cards() -> Cards {
    let all = match hip::properties() {
        Err(error) if error.is(hip::sys::hipErrorNoDevice) => Vec::new(),
        other => other?,
    };
    let card = |(ordinal, it): (u32, Properties)| {
        let found = Found {
            pci: it.pci.parse().logged(),
            name: Some(it.name),
            rank: Some(ordinal),
            integrated: it.is_integrated,
            unified_memory: it.is_integrated,
            ..Found::default()
        };
        let readings = Readings {
            architecture: Ok(it.architecture),
            memory_total_bytes: Ok(it.memory_bytes),
            ..Readings::default()
        };
        FixedCard { found, readings }.boxed()
    };
    Ok((0..).zip(all).map(card).collect())
}

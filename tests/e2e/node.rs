//! Writes a simulated GPU node into the folder that it is given, for `scripts/simulate`.
//!
//! It is no test, but a test target, because cargo builds the program for those.
#![allow(clippy::unwrap_used)]
#![allow(dead_code, reason = "it needs only part of the tests' modules")]

mod machine;
mod program;
mod simulators;
mod wiring;

use std::process::Command;

use accelkit_test_support::{cached, succeed};

fn main() {
    let folder = std::env::args_os().nth(1).expect("a folder is named");
    let build = || {
        let host = machine::mixed()?.with_library(machine::cublas()?).with_library(machine::hip()?);
        Some(host.with_library(machine::hsa()).with_library(machine::cupti()?))
    };
    let host = build().expect("the vendors' headers are installed");
    host.wire_mixed();
    host.write("libraries", succeed(host.command("printenv").arg("LD_LIBRARY_PATH")).trim());
    // Apart from the others, since only the full tier has their headers.
    if ["nccl", "rccl"].iter().all(|name| cached(name).exists()) {
        let both = [machine::nccl(), machine::rccl()].into_iter().flatten();
        host.write("collectives", std::env::join_paths(both).unwrap().as_encoded_bytes());
    }
    host.link("bin/accelkit", program::BINARY);
    succeed(Command::new("cp").arg("-aT").arg(host.path("")).arg(folder));
}

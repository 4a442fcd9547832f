//! Compiles `injected.rs` as the shared library that this crate embeds.

use std::env::var_os;
use std::path::Path;
use std::process::Command;

#[allow(clippy::print_stdout, reason = "Cargo reads it")]
fn main() {
    println!("cargo::rerun-if-changed=src");
    let given = |name| var_os(name).expect("Cargo sets it");
    let library = Path::new(&given("OUT_DIR")).join("tracer.so");
    if var_os("DEP_ACCELKIT_OS_TRACER_HOOKS").is_none() {
        return std::fs::write(library, []).expect("there is room");
    }
    let mut rustc = Command::new(given("RUSTC"));
    rustc.args(["src/injected.rs", "--crate-name=accelkit_tracer", "--crate-type=cdylib"]);
    rustc.args(["--edition=2024", "--cap-lints=allow", "-Copt-level=s"]);
    rustc.args(["-Cpanic=abort", "-Ccodegen-units=1", "-Cstrip=symbols"]);
    // A runtime may unload it while its thread and its exit handler live on.
    rustc.arg("-Clink-arg=-Wl,-z,nodelete");
    rustc.arg("--target").arg(given("TARGET"));
    rustc.args(var_os("RUSTC_LINKER").map(|linker| format!("-Clinker={}", linker.display())));
    rustc.arg("-o").arg(library);
    assert!(rustc.status().expect("rustc runs").success(), "{rustc:?} failed");
}

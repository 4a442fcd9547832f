//! Tells other crates' build scripts what the target system has, so that none of them names a system.

#[allow(clippy::print_stdout, reason = "Cargo reads it")]
fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").expect("Cargo sets it") == "linux" {
        println!("cargo::metadata=tracer_hooks=1");
    }
}

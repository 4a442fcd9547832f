#!/usr/bin/env bash
# Installs the program both ways, and runs each copy away from the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/dependencies.sh
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$checkout/target}

# The oldest Rust that Cargo.toml allows.
once oldest-rust from_conda "rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)"
[[ ! -d $cache/oldest-rust ]] || PATH=$cache/oldest-rust/bin:$PATH \
    cargo check --quiet --locked --workspace --target-dir "$CARGO_TARGET_DIR/oldest-rust"

# tests/release.sh runs an optimised build.
unoptimised cargo install --quiet --locked --path crates/cli --root "$scratch/path"
[[ ! -e .git ]] || unoptimised cargo install --quiet --locked --git "file://$checkout" --root "$scratch/git"

cd "$scratch"
for program in "$scratch"/*/bin/*; do
    if readelf -d "$program" | grep NEEDED | grep -vE '\[(libc|libm|libdl|libpthread|ld-linux.*)\.so'; then
        echo "$program needs more than libc" >&2 && exit 1
    fi
    "$program" burn 1 -d cpu -s 128
    OCL_ICD_VENDORS=/etc/OpenCL/vendors/pocl.icd POCL_DEVICES="pthread pthread basic" \
        "$program" burn 1 -d opencl:0,opencl:1,opencl:2 -s 128
done

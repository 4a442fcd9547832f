#!/usr/bin/env bash
# Runs the release build with this machine's C library, and with the oldest that it allows.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/dependencies.sh

scripts/release
program=dist/accelkit-$(uname -m)
accept=(burn --full -d cpu -s 256 -i 2 --memory 16M)
"$program" "${accept[@]}"
[[ $(uname -m) == x86_64 ]] || exit 0

debian_packages patchelf
once glibc from_conda sysroot_linux-64=2.17
old=$cache/glibc/x86_64-conda-linux-gnu/sysroot/lib64
[[ -d $old ]] || exit 0
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# The program starts itself again, so the old loader has to be named in the file.
patchelf --set-interpreter "$old/ld-linux-x86-64.so.2" --output "$scratch/accelkit" "$program"
[[ $(LD_LIBRARY_PATH=$old LD_TRACE_LOADED_OBJECTS=1 "$scratch/accelkit") == *"$old/libc.so.6"* ]]
LD_LIBRARY_PATH=$old "$scratch/accelkit" "${accept[@]}"
# The tracer is a library of its own inside the program, which a profile loads.
LD_LIBRARY_PATH=$old "$scratch/accelkit" profile -q -o "$scratch/profile.json" -- "$scratch/accelkit" --version

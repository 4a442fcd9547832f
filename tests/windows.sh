#!/usr/bin/env bash
# Builds accelkit.exe, and runs its tests under Wine.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/dependencies.sh

[[ $(uname -m) == x86_64 ]] || exit 0
debian_packages wine wine64
python_environment python
vendor_headers
scripts/windows build -p accelkit
program=$(realpath -m "${CARGO_TARGET_DIR:-target}/windows/x86_64-pc-windows-gnu/debug/accelkit.exe")
[[ -f $program ]] || { lacking "accelkit.exe was not built" && exit 0; }
ACCELKIT_TEST_EXE=$program ACCELKIT_TEST_CACHE=$cache "$cache/python/bin/pytest" tests/windows

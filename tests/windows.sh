#!/usr/bin/env bash
# Builds the zip and the wheel for Windows, and runs their tests under Wine. Its arguments are pytest's.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/dependencies.sh

[[ $(uname -m) == x86_64 ]] || exit 0
debian_packages iproute2 ocl-icd-libopencl1 opencl-c-headers pocl-opencl-icd wine wine64
python_environment python
vendor_headers
once triton from_pypi triton==3.9.0
once powershell from_conda powershell=7.6.6
windows_python
once windows-torch from_pypi --platform=win_amd64 --python-version=3.11 --only-binary=:all: \
    torch==2.16.0 mpmath==1.3.0 sympy==1.14.0 typing-extensions==4.16.0
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
scripts/release windows dev "$scratch"
python3 -m zipfile --extract "$scratch"/*.zip "$scratch"
# torch's store listens on every address, so the tests have a network with only loopback.
# shellcheck disable=SC2016
ACCELKIT_TEST_EXE=$scratch/accelkit.exe ACCELKIT_TEST_WHEEL=$(echo "$scratch"/*.whl) ACCELKIT_TEST_CACHE=$cache \
    unshare --map-root-user --net bash -c 'ip link set lo up && exec "$@"' bash \
    "$cache/python/bin/pytest" -n 2 --dist worksteal tests/windows "$@"

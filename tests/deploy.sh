#!/usr/bin/env bash
# Tests the image and deploy/ on a simulated node, with a network and processes of their own. It needs root.
# Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/dependencies.sh

((EUID == 0)) || { lacking "the tests of deploy/ need root" && exit 0; }
debian_packages iproute2 openssl systemd umoci
once promtool from_debian bookworm prometheus
once kubernetes from_conda kubernetes-server=1.34.3 kubernetes-client=1.34.3 kubernetes-helm=4.2.0 etcd=3.4.16
python_environment python
export ACCELKIT_TEST_CACHE=$cache
# shellcheck disable=SC2016
scripts/simulate unshare --net --pid --fork --kill-child --mount-proc \
    bash -c 'ip link set lo up && "$@"; exit' bash "$cache/python/bin/pytest" tests/deploy "$@"

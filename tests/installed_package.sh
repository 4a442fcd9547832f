#!/usr/bin/env bash
# Installs the Python package in each of three ways, and uses each copy away from the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/dependencies.sh
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$checkout/target}
export ACCELKIT_CACHE=$scratch/cache

# The wheel is built by one Python, and tested on the oldest of everything that it is meant for.
once python3.10 from_conda python=3.10
python_environment oldest "$cache/python3.10/bin/python"
while read -r minimum; do
    grep -qE "^${minimum/>=/==}(\.0)*$" scripts/requirements/oldest.txt ||
        { echo "scripts/requirements/oldest.txt does not pin $minimum" >&2 && exit 1; }
done < <(grep -E '^(requires|dependencies) =' pyproject.toml | grep -oE '[a-z-]+>=[0-9.]+')
"$cache/oldest/bin/maturin" build --quiet --profile dev --strip --interpreter python3 --out "$scratch/wheels"
"$cache/oldest/bin/abi3audit" --strict --summary "$scratch"/wheels/*.whl
"$cache/oldest/bin/pip" install --quiet --disable-pip-version-check --force-reinstall --no-deps "$scratch"/wheels/*.whl
timeout --foreground 30m "$cache/oldest/bin/pytest" -n 2 -W "ignore:Unknown config option" tests/python/test_{actors,groups,plugin,venvs}.py

try() {
    local folder=$scratch/$1
    "$2" -m venv "$folder"
    unoptimised "$folder/bin/pip" install --quiet --disable-pip-version-check "$3"
    cd "$scratch"
    "$folder/bin/accelkit" burn 1 -d cpu -s 128
    "$folder/bin/python" -c '
import pathlib, accelkit
assert pathlib.Path(accelkit.__file__).with_name("py.typed").exists()
assert accelkit.burn(devices="cpu", iters=5, size=128).verdict == "pass"
class Rank:
    def where(self):
        return accelkit.current().rank
with accelkit.spawn("cpu", processes=2, venv=[]) as workers:
    assert workers.start(Rank).where().result() == [0, 1]'
    "$folder/bin/accelkit" bench collectives -d cpu --quick --memory 1M | tail -1
}
try wheel "$cache/python3.10/bin/python" "$scratch"/wheels/*-cp310-abi3-*.whl
try folder python3 "$checkout"
[[ ! -e $checkout/.git ]] || try git python3 "git+file://$checkout"

# A matrix library in the package's environment is found although that is not activated.
ln -s "$cache"/onednn/lib/lib{dnnl,gomp,omp,stdc++,gcc_s}.so* "$scratch/folder/lib"
ACCELKIT_ENGINE=onednn "$scratch/folder/bin/accelkit" burn -d cpu -s 64 -i 3

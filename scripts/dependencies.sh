# shellcheck shell=bash
# Installs what the other scripts need. Downloads go to a cache outside the checkout.

cache=${ACCELKIT_TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/accelkit}
mkdir -p "$cache"

# Something cannot be had: a loud skip for a user, a failure in CI.
lacking() {
    echo "SKIPPED: $1" >&2
    [[ -z ${CI:-} ]] || exit 1
}

debian_packages() {
    local missing=() package root=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || root=(sudo)
    echo "Installing ${missing[*]}"
    if ! { "${root[@]}" apt-get update -qq &&
        "${root[@]}" env DEBIAN_FRONTEND=noninteractive \
            apt-get install -y -qq -o DPkg::Lock::Timeout=300 --no-install-recommends \
            "${missing[@]}" >/dev/null; }; then
        lacking "these Debian packages could not be installed: ${missing[*]}"
    fi
}

# NAME [PYTHON]: keeps the virtual environment $cache/NAME in step with scripts/requirements/NAME.txt.
python_environment() {
    local folder=$cache/$1 wanted=scripts/requirements/$1.txt
    cmp -s "$wanted" "$folder/installed.txt" && return
    python3 -c 'import ensurepip' 2>/dev/null || debian_packages python3-venv
    echo "Installing $wanted"
    if "${2:-python3}" -m venv "$folder" &&
        "$folder/bin/pip" install --quiet --disable-pip-version-check -r "$wanted"; then
        cp "$wanted" "$folder/installed.txt"
    else
        lacking "$wanted could not be installed"
    fi
}

# Runs a command that fills $cache/NAME, unless the same command has already done so.
once() {
    local folder=$cache/$1
    shift
    [[ $(cat "$folder/.made-by" 2>/dev/null) != "$*" ]] || return 0
    echo "Fetching into $folder"
    rm -rf "$folder"
    if "$@" "$folder"; then echo "$*" >"$folder/.made-by"; else lacking "$* failed"; fi
}

# PACKAGE... FOLDER: the files of Python packages, without their dependencies.
from_pypi() {
    python_environment clients
    "$cache/clients/bin/pip" install --quiet --disable-pip-version-check --no-deps \
        --target "${!#}" "${@:1:$#-1}"
}

# PACKAGE... FOLDER: the same, laid out as an environment, where Intel's wheels put their libraries.
prefix_from_pypi() {
    python_environment clients
    "$cache/clients/bin/pip" install --quiet --disable-pip-version-check --no-deps --ignore-installed \
        --no-warn-script-location --prefix "${!#}" "${@:1:$#-1}"
}

# PACKAGE... FOLDER: their wheels, as files, for this Python and for the oldest that we support.
wheels_from_pypi() {
    python_environment clients
    local download=("$cache/clients/bin/pip" download --quiet --disable-pip-version-check --no-deps
        --only-binary :all: --dest "${!#}" "${@:1:$#-1}")
    "${download[@]}" && "${download[@]}" --python-version 3.10
}

# SUITE PACKAGE... FOLDER: unpacks Debian packages, and leaves the system's own lists alone.
from_debian() {
    local suite=$1 folder=${!#} mirror deb
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/$') ||
        mirror=http://deb.debian.org/debian
    mkdir -p "$folder"/.apt/{lists/partial,cache} && touch "$folder/.apt/status" || return
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main non-free" \
        >"$folder/.apt/sources.list"
    local apt=(apt-get -qq -o APT::Sandbox::User="$(id -un)" -o Dir::Cache="$folder/.apt/cache"
        -o Dir::Etc::sourcelist="$folder/.apt/sources.list" -o Dir::Etc::sourceparts=-
        -o Dir::State::lists="$folder/.apt/lists" -o Dir::State::status="$folder/.apt/status")
    "${apt[@]}" update && (cd "$folder/.apt" && "${apt[@]}" download "${@:2:$#-2}") || return
    for deb in "$folder"/.apt/*.deb; do dpkg-deb -x "$deb" "$folder" || return; done
    rm -rf "$folder/.apt"
}

# PACKAGE... FOLDER
from_conda() {
    micromamba create --quiet --yes --override-channels -c conda-forge -p "${!#}" "${@:1:$#-1}"
}

# A Python for Windows, and the wheels that the tests install into it. Wine 8 lacks what 3.12 asks of WMI.
windows_python() {
    once windows-python from_conda --platform=win-64 python=3.11
    local wanted
    mapfile -t wanted < <(grep -v '^#' scripts/requirements/windows.txt)
    once windows-wheels windows_wheels "${wanted[@]}"
}

# PACKAGE... FOLDER
windows_wheels() {
    python_environment clients
    "$cache/clients/bin/pip" download --quiet --disable-pip-version-check --no-deps --only-binary :all: \
        --platform win_amd64 --python-version 3.11 --dest "${!#}" "${@:1:$#-1}"
}

vendor_headers() {
    once nvidia from_pypi nvidia-nvml-dev==13.5.79 nvidia-cuda-runtime==13.5.76 \
        nvidia-cublas==13.4.3.11 nvidia-cuda-cccl==13.3.5.0.6 nvidia-cuda-crt==13.5.79 \
        nvidia-cuda-cupti==13.5.76
    once trixie from_debian trixie libamd-smi-dev libamdhip64-dev libze-dev
}

# PROFILE ENVIRONMENT...: builds the wheel, and installs it into each of these environments.
install_package() {
    local wheels name
    wheels=$(mktemp -d)
    python_environment python
    "$cache/python/bin/maturin" build --quiet --profile "$1" --compatibility linux --out "$wheels"
    for name in "${@:2}"; do
        python_environment "$name"
        "$cache/$name/bin/pip" install --quiet --disable-pip-version-check --force-reinstall --no-deps "$wheels"/*.whl
    done
    rm -r "$wheels"
}

# COMMAND...: for a way of installing whose optimised build would only repeat another's, for minutes.
unoptimised() {
    CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_LTO=off CARGO_PROFILE_RELEASE_CODEGEN_UNITS=16 "$@"
}

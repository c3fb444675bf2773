# Sourced by the other scripts: `use_environment REQUIREMENT...` installs into the checkout's
# .venv, unless it already has just that, and puts it on the PATH.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Prints the path of the interpreter $1, and fails unless it has the version in .python-version.
# It runs in the checkout, where pyenv's shims read that file.
resolve_python() (
    cd "$root" && "$1" -c 'import sys
assert "%d.%d" % sys.version_info[:2] == sys.argv[1]
print(sys.executable)' "$(<.python-version)" 2>/dev/null
)

# Prints the path of the interpreter to use: $PYTHON if set, or else the first of the right version.
find_python() {
    local version candidate
    version=$(<"$root/.python-version")
    if [ -n "${PYTHON-}" ]; then
        resolve_python "$PYTHON" && return
        echo "error: PYTHON=$PYTHON is not Python $version" >&2
        return 1
    fi
    while read -r candidate; do
        resolve_python "$candidate" </dev/null && return
    done < <(type -ap "python$version" python3 python || true; uv python find "$version" 2>/dev/null)
    echo "error: Python $version is not on the PATH. Get it with 'uv python install $version'," \
        "'pyenv install $version' or your system's packages, or set PYTHON to its path" >&2
    return 1
}

# Leaves .venv with pip and the right Python.
create_environment() {
    local python
    if resolve_python "$root/.venv/bin/python" >/dev/null; then
        [ -e "$root/.venv/bin/pip3" ] || "$root/.venv/bin/python" -m ensurepip >/dev/null # uv omits it
    else
        python=$(find_python) || exit 1
        "$python" -m venv --clear "$root/.venv"
    fi
}

use_environment() {
    local stamp installer=(pip)
    stamp="$root/.venv/installed-$({ echo "$@"; cat "$root"/{pyproject.toml,.python-version}; } | cksum | cut -d' ' -f1)"
    if [ ! -e "$stamp" ]; then
        create_environment
        [ ! -e "$root/.venv/bin/uv" ] || installer=(uv pip) # several times as fast
        echo "Installing into $root/.venv" >&2
        (cd "$root" && .venv/bin/python -m "${installer[@]}" install --quiet "$@")
        touch "$stamp"
    fi
    export PATH="$root/.venv/bin:$PATH"
}

# The researcher's scripts use an installed caffe-intrinsic, or else set one up.
use_installed_or() {
    command -v caffe-intrinsic >/dev/null || use_environment "$@"
}

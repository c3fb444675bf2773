#!/usr/bin/env bash
# Installs everything into .venv and runs the tests on every core. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
use_environment -e '.[dev]'
cd "$root"
unset PYTHONDONTWRITEBYTECODE # each child process would compile everything that it imports
exec pytest --numprocesses auto --dist worksteal "$@"

#!/usr/bin/env bash
# Lint, check types and test, after installing what that needs. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
. ./path.sh
emosv_install dev

ruff check .
ruff format --check .
mypy
lint-imports --no-cache --no-logo
shellcheck --external-sources ./*.sh utils/*.sh .ci/run
python -m compileall -q emosv # Tests start hundreds of interpreters, which may not write bytecode.
pytest --numprocesses 2 --dist loadfile "$@"

# shellcheck shell=bash
# The recipe's environment. `. ./path.sh` puts its Python and the emosv command on PATH.
# In a checkout it makes .venv on first use, with the versions locked in requirements/.

EMOSV_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]:-$0}")" && pwd)
export PYTHONUTF8=1
# Have glibc reuse freed arrays. Fresh pages for each one cost the front end a third of its time.
export MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=134217728

emosv_find_python() {
  local name
  # The version in .python-version comes first, as onnxruntime has no build for a later one.
  for name in "python$(<"$EMOSV_ROOT/.python-version")" python3; do
    if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null; then
      echo "$name"
      return
    fi
  done
  echo "error: emosv needs Python 3.14 or later on PATH" >&2
  return 1
}

# emosv_install base|cluster|encoder|finetune|dev: see that requirements/NAME.txt is installed.
emosv_install() {
  local wanted=$EMOSV_ROOT/requirements/$1.txt receipt=$EMOSV_ROOT/.venv/$1.installed python
  [ ! -f "$EMOSV_ROOT/.python" ] || return 0 # that environment is its owner's to change
  if [ ! -f "$receipt" ] || [ "$(<"$receipt")" != "$EMOSV_ROOT"$'\n'"$(<"$wanted")" ]; then
    python=$(emosv_find_python) && "$python" "$EMOSV_ROOT/utils/install.py" "$EMOSV_ROOT" "$1"
  fi
}

if [ -f "$EMOSV_ROOT/.python" ]; then
  # `emosv new` laid this recipe out, and it runs on the installation that did so.
  EMOSV_PYTHON=$(<"$EMOSV_ROOT/.python")
else
  emosv_install base || return
  EMOSV_PYTHON=$EMOSV_ROOT/.venv/bin/python
fi
export PATH=${EMOSV_PYTHON%/*}:$PATH

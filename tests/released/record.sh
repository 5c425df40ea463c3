#!/usr/bin/env bash
# Usage: tests/released/record.sh COMMIT BUILT [PYTEST_ARGS]
# Records a release into tests/released/COMMIT. BUILT is a checkout of it, after `make dev`.
# record.py calls the release's own code, so fit it to that release first.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
commit=$1
built=$(realpath "$2")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir -p "$here/$commit" "$work/release"
git -C "$here/../.." archive "$commit" | tar -x -C "$work/release"
cd "$work/release"
cp "$built"/ctmap/_native*.so ctmap
cp "$here"/*.py tests/released
ln -s "$here/$commit" tests/released
PYTHONPATH=$PWD "$built/.venv/bin/python" -m pytest -m '' --basetemp "$work/tmp" \
    tests/released/record.py "${@:3}"

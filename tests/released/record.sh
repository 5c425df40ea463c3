#!/usr/bin/env bash
# Usage: tests/released/record.sh COMMIT NAMES [PYTEST_ARGS]
# Records a release into tests/released/COMMIT. NAMES has a line "module name" for each public name.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
commit=$1
NAMES=$(realpath "$2")
release=$(mktemp -d)
trap 'rm -rf "$release"' EXIT

git -C "$here/../.." archive "$commit" | tar -x -C "$release"
mkdir -p "$here/$commit" "$release/tests/released"
cp "$here"/*.py "$release/tests/released"
ln -s "$here/$commit" "$release/tests/released"
cd "$release"
export NAMES PYTHONPATH=$release
"$here/../../.venv/bin/python" -m pytest -m '' tests/released/record.py "${@:3}"

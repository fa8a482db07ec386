#!/bin/sh
# Installs the package with the newest or the lowest dependencies that it allows, in a new
# environment. There it exports and quantises the detector and scores a video, first without torch
# and then with it, and tests the readers.
# Usage: versions_check.sh highest|lowest-direct PYTHON
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export VIRTUAL_ENV="$work/env"

# Scores the example from an empty cache. Its true velocity is 0.86 m/s.
score_example() {
  PEDRA_CACHE=$(mktemp -d "$work/cache.XXXXXX")
  export PEDRA_CACHE
  "$VIRTUAL_ENV/bin/pedra" score examples/pets.mp4 --homography examples/pets_homography.txt --json |
    "$VIRTUAL_ENV/bin/python" -c '
import json, sys
[clip] = json.load(sys.stdin)["clips"]
velocity, precision = clip["metrics"]["velocity"], clip["runtime"]["precision"]
print(f"velocity {velocity:.2f} m/s, in {precision}")
sys.exit(precision != "int8" or abs(velocity / 0.86 - 1) > 0.1)'
}

uv venv --quiet --no-python-downloads --python "$2" "$VIRTUAL_ENV"
uv pip install --quiet --resolution "$1" ".[onnx]"
"$VIRTUAL_ENV/bin/python" -c 'from importlib.util import find_spec; assert not find_spec("torch")'
score_example

uv pip install --quiet --resolution "$1" ".[video]"
uv pip install --quiet pytest hypothesis psutil duckdb
"$VIRTUAL_ENV/bin/pedra" doctor
score_example
"$VIRTUAL_ENV/bin/pytest" -q -p no:cacheprovider \
  tests/test_video.py tests/test_keyframes.py tests/test_readers.py tests/test_stored_runs.py

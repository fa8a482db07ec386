#!/bin/sh
# Installs a wheel, an sdist and the committed tree by git URL into a new environment outside the
# checkout, and scores a file with each.
set -eu
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
.venv/bin/python -m build --outdir "$work" > "$work/log" 2>&1 || { cat "$work/log"; exit 1; }
.venv/bin/python -m venv "$work/env"
cd "$work"
printf 'frame,id,x,y\n0,1,0,0\n1,1,1.25,0\n2,1,2.5,0\n' > walk.csv

for source in "$work"/*.whl "$work"/*.tar.gz "git+file://$checkout"; do
  env/bin/pip install --quiet --no-cache-dir "$source"
  env/bin/pedra score walk.csv --fps 1 | grep 'velocity .* 1\.25$' > /dev/null
  env/bin/pedra doctor | grep 'extra *lacks .*torch' > /dev/null
  # Python started in the checkout must still find the installed core.
  (cd "$checkout" && "$work/env/bin/python" -c 'import pedra_fast.kernels')
  env/bin/pip uninstall --quiet --yes pedra-fast
  echo "installs and runs: ${source##*/}"
done

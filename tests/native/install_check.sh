#!/bin/sh
# Installs a wheel, an sdist and the committed tree by git URL into a new environment outside the
# checkout, and scores a file with each. NVRTC compiles the CUDA sources that the wheel installs.
set -eu
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
.venv/bin/python -m build --outdir "$work" > "$work/log" 2>&1 || { cat "$work/log"; exit 1; }
.venv/bin/python -m venv "$work/env"
cd "$work"
printf 'frame,id,x,y\n0,1,0,0\n1,1,1.25,0\n2,1,2.5,0\n' > walk.csv

# With the wheel's pedra_fast, and the checkout's CuPy and NVRTC.
compile_cuda() {
  site='import site; print(site.getsitepackages()[0])'
  theirs=$("$checkout/.venv/bin/python" -c "$site") ours=$(env/bin/python -c "$site")
  echo "$theirs" > "$ours/cupy.pth"
  ln -s "$theirs/nvidia" "$ours/nvidia"
  env/bin/python "$checkout/tests/native/nvrtc_check.py" | grep "$work/env"
  rm "$ours/cupy.pth" "$ours/nvidia"
}

for source in "$work"/*.whl "$work"/*.tar.gz "git+file://$checkout"; do
  env/bin/pip install --quiet --no-cache-dir "$source"
  env/bin/pedra score walk.csv --fps 1 | grep 'velocity .* 1\.25$' > /dev/null
  env/bin/pedra doctor | grep 'extra *lacks .*torch' > /dev/null
  env/bin/pedra reference | grep ETH > /dev/null
  env/bin/pedra prompts 2> /dev/null | grep crowded-converging-20-5 > /dev/null
  ls env/lib/*/site-packages/pedra_fast/report/*/templates/frame.html > /dev/null
  ls env/lib/*/site-packages/pedra_fast/traffic/rating/templates/*.js > /dev/null
  env/bin/pedra traffic schema score 2>&1 | grep 'needs the traffic extra' > /dev/null
  # Python started in the checkout must still find the installed core.
  (cd "$checkout" && "$work/env/bin/python" -c 'import pedra_fast.kernels')
  case $source in *.whl) compile_cuda ;; esac
  env/bin/pip uninstall --quiet --yes pedra-fast
  echo "installs and runs: ${source##*/}"
done

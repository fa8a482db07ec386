#!/bin/sh
# Checks that GCC and Clang, a processor without AVX and an Arm one all give the same bits.
# On Debian x86-64 it needs: apt-get install clang g++-aarch64-linux-gnu qemu-user
set -eu
out=build/portability
for compiler in g++ clang++ aarch64-linux-gnu-g++; do
  cmake -S . -B "$out/$compiler" -G Ninja -DCMAKE_BUILD_TYPE=Release -DPEDRA_WERROR=ON \
    -DCMAKE_CXX_COMPILER="$compiler" > /dev/null
  cmake --build "$out/$compiler" -- --quiet
  "$compiler" -std=c++17 -ffp-contract=off -Icsrc/cpu tests/native/fingerprint.cpp \
    "$out/$compiler/libpedra_core.a" -pthread -o "$out/$compiler/fingerprint"
done
$out/g++/fingerprint > $out/expected
$out/clang++/fingerprint | diff $out/expected -
qemu-x86_64 -cpu Nehalem $out/g++/fingerprint | diff $out/expected -
qemu-aarch64 -L /usr/aarch64-linux-gnu $out/aarch64-linux-gnu-g++/fingerprint | diff $out/expected -
echo "All four agree."

#!/bin/sh
# A SIMD variant may export its table and nothing else. The linker keeps one copy of any shared
# function, and an AVX2 copy would crash older processors.
set -eu
objects=$(find "$1" -name 'variant.cpp.o')
[ -n "$objects" ] || { echo "$1 holds no compiled variant" >&2; exit 1; }
for object in $objects; do
  if nm -g -C --defined-only "$object" | grep -v -e '_loops$' -e personality; then
    echo "$object exports the symbols above" >&2
    exit 1
  fi
done

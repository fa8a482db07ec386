"""Every variant of the CUDA kernels, and the text that NVRTC gets for it. This needs no CuPy."""

import re
from dataclasses import dataclass
from pathlib import Path

from .. import _core

# Without FMA contraction, the GPU rounds as the CPU does.
OPTIONS = ("--std=c++17", "--fmad=false")
FAN_BITS = 4
# How many neighbours a thread can hold in registers. 0 is the variant for any number.
NEIGHBOR_VARIANTS = (1, 4, 16, 0)

_INCLUDE = re.compile(r'^#include "(.+)"\n', re.MULTILINE)


@dataclass(frozen=True)
class Program:
    """One source file, with its compile-time constants."""

    name: str
    real_bytes: int
    threads: int = 256
    # The blocks that must fit on a multiprocessor. This caps the registers, which the compiler
    # would otherwise use up, or save by spilling.
    resident: int = 1
    items: int = 1  # for each thread
    item_bytes: int = 0  # of what is sorted
    neighbors: int = 0
    weighted: bool = False

    @property
    def tile(self) -> int:
        return self.threads * self.items

    def source(self) -> str:
        """Headers are inlined, since CuPy's cache would not notice a change in them."""
        constants = {
            "REAL": "float" if self.real_bytes == 4 else "double",
            "THREADS": self.threads,
            "RESIDENT": self.resident,
            "ITEMS": self.items,
            "ITEM_BYTES": self.item_bytes,
            "NEIGHBORS": self.neighbors,
            "WEIGHTED": int(self.weighted),
            "FAN_BITS": FAN_BITS,
        }
        defines = "".join(f"#define PEDRA_{name} {value}\n" for name, value in constants.items())
        return defines + _inlined(Path(_core.__file__).parent / f"csrc/cuda/{self.name}.cu", set())


def _inlined(path: Path, seen: set[Path]) -> str:
    if (path := path.resolve()) in seen:
        return ""
    seen.add(path)
    text = path.read_text("utf-8").replace("#pragma once\n", "")
    return _INCLUDE.sub(lambda include: _inlined(path.parent / include[1], seen), text)


def checks(real_bytes: int) -> Program:
    return Program("checks", real_bytes, resident=6)


def rays(real_bytes: int) -> Program:
    return Program("rays", real_bytes, threads=64)


def backproject(real_bytes: int) -> Program:
    return Program(
        "backproject", real_bytes, resident=5 if real_bytes == 4 else 4, items=32 // real_bytes
    )


def fit_scale(real_bytes: int) -> Program:
    return Program("fit_scale", real_bytes, threads=512, items=5)


def tree(real_bytes: int) -> Program:
    return Program("tree", real_bytes, resident=2, items=5, item_bytes=3 * real_bytes)


def neighbors(real_bytes: int, held: int) -> Program:
    resident = 2 if held > 4 else 7 if real_bytes == 4 else 5
    return Program("neighbors", real_bytes, threads=128, resident=resident, neighbors=held)


def close_pairs(real_bytes: int) -> Program:
    return Program("close_pairs", real_bytes, threads=128, resident=8)


def emd(real_bytes: int, weighted: bool) -> Program:
    size, resident = (2 * real_bytes, 3) if weighted else (real_bytes, 4)
    return Program(
        "emd", real_bytes, resident=resident, items=9, item_bytes=size, weighted=weighted
    )


def dtw(real_bytes: int) -> Program:
    return Program("dtw", real_bytes, threads=32, resident=12, items=8)


def smooth(real_bytes: int) -> Program:
    return Program("smooth", real_bytes, threads=64)


RESIZE = Program("resize", 4, resident=5)


def every_program() -> list[Program]:
    found, plain = [RESIZE], (checks, rays, backproject, fit_scale, tree, close_pairs, dtw, smooth)
    for size in (4, 8):
        found += [make(size) for make in plain]
        found += [neighbors(size, held) for held in NEIGHBOR_VARIANTS]
        found += [emd(size, weighted) for weighted in (False, True)]
    return found

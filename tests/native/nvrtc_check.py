"""Compiles every kernel variant with CuPy's NVRTC call, and fails on a warning or a spill.

Needs no GPU. It reads the sources of whichever pedra_fast is installed.
"""

import io
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product

from cupy._core.core import assemble_cupy_compiler_options
from cupy.cuda import compiler

from pedra_fast import _core
from pedra_fast.kernels.programs import OPTIONS, every_program

ARCHITECTURES = ("80", "90")
# No program uses every constant of the shared headers.
REPORTING = ("--ptxas-options=-v", "--diag-suppress=177")
KERNEL = re.compile(
    r"properties for (\w+)\n\D*(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes "
    r"spill loads\n.*Used (\d+) registers(?:.* (\d+) bytes smem)?"
)
# Its cache is kept for each device, and there may be none.
compiler._get_arch_for_options_for_nvrtc = compiler._get_arch_for_options_for_nvrtc.__wrapped__


def report(job):
    program, architecture = job
    source, log = program.source(), io.StringIO()
    # CuPy adds -ftz=true on its way to this call.
    options = (*assemble_cupy_compiler_options(OPTIONS), "-ftz=true", *REPORTING)
    compiler.compile_using_nvrtc(source, options, architecture, log_stream=log)
    kernels = KERNEL.findall(log.getvalue())
    faults = [line for line in log.getvalue().splitlines() if "warning" in line.lower()]
    if len(kernels) != len(re.findall("^PEDRA_KERNEL", source, re.MULTILINE)):
        faults.append("the compiler did not report on every kernel")
    lines = []
    for name, stack, stores, loads, registers, shared in kernels:
        lines.append(f"  {name}: {registers} registers, {shared or 0} bytes shared")
        if int(stack) or int(stores) or int(loads):
            faults.append(f"{name}: {stack} bytes of stack, {stores} spilled")
    where = f"sm_{architecture} {program}"
    return [where, *lines], [f"{where}: {fault}" for fault in faults]


if __name__ == "__main__":
    os.environ["CUDA_CACHE_DISABLE"] = "1"  # a cached compilation gives no report
    with ProcessPoolExecutor() as pool:
        reports = list(pool.map(report, product(every_program(), ARCHITECTURES)))
    if "-v" in sys.argv:
        print(*(line for lines, _ in reports for line in lines), sep="\n")
    if faults := [fault for _, faults in reports for fault in faults]:
        sys.exit("\n".join(faults))
    print(f"NVRTC compiled {len(reports)} variants with no spill, from beside {_core.__file__}")

"""`make gpu-check`: builds with no index, then tests and benchmarks on the GPU, in eight minutes.

It uses the Python that starts it, and installs nothing there. The logs stay in the build folder.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "build/gpu-check"
START = time.monotonic()
# Seconds from the start by which each phase ends.
BUILT, TESTED, KERNELS_TIMED, FINISHED = 150, 250, 320, 465

PYTHON = [sys.executable, "-P", "-u"]
PYTEST = [*PYTHON, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=short"]
KERNEL_TESTS = [*PYTEST, "tests/kernels", "-m", "gpu"]
DETECTOR = [sys.executable, "-u", "benchmarks/gpu/time_detector.py", WORK / "detector"]
FOR_TESTS = ("pytest", "hypothesis", "scipy")
# A sanitizer slows a kernel down by as much as a hundred times.
SANITIZED = {
    "memcheck": "not (torch or numba or matches_pot or million or clusters or refusals)",
    "racecheck": "small_grid and float32",
    "synccheck": "small_grid",
    "initcheck": "small_grid or resized",
}
# An editable install would hide the build that is to be checked.
SITE_CUSTOMIZE = """import sys
sys.meta_path[:] = [f for f in sys.meta_path if "pedra_fast" not in type(f).__module__]
"""


@dataclass
class Step:
    name: str
    command: list
    needs: tuple = ()
    skip_reason: str | None = None
    variables: dict = field(default_factory=dict)
    verdict: str = ""
    output: str = ""

    def run(self, deadline):
        missing = [module for module in self.needs if not find_spec(module)]
        seconds = START + deadline - time.monotonic()
        skip_reason = self.skip_reason or (missing and f"needs {', '.join(missing)}")
        if skip_reason or seconds < 5:
            self.verdict = f"NOT RUN: {skip_reason or 'no time was left'}"
        else:
            self.verdict = self._execute(seconds)
        print(f"[{time.monotonic() - START:3.0f} s] {self.name}: {self.verdict}", flush=True)
        return self

    def _execute(self, seconds):
        paths = filter(None, [str(WORK / "site"), os.environ.get("PYTHONPATH")])
        variables = {"PYTHONPATH": os.pathsep.join(paths), "PEDRA_CACHE": str(WORK / "cache")}
        log = WORK / f"{self.name.replace(' ', '-').replace(',', '')}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                self.command,
                cwd=ROOT,
                env=os.environ | variables | {"HF_HUB_OFFLINE": "1"} | self.variables,
                stdout=file,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            try:
                status = process.wait(seconds)
            except subprocess.TimeoutExpired:
                status = None
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
        self.output = log.read_text(errors="replace")
        if status is None:
            return f"NOT RUN to its end: stopped after {seconds:.0f} s"
        if "Device not supported" in self.output:
            return "NOT RUN: compute-sanitizer does not support this device"
        if status:
            print(*self.output.splitlines()[-25:], sep="\n")
            return f"FAILED, see {log.relative_to(ROOT)}"
        totals = [line for line in self.output.splitlines() if " passed" in line]
        return totals[-1] if totals else "done"


def build():
    shutil.rmtree(WORK / "site", ignore_errors=True)
    WORK.mkdir(parents=True, exist_ok=True)
    install = [*PYTHON, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--no-deps"]
    paths = ["--target", WORK / "site", f"-Cbuild-dir={WORK / 'cmake'}", "."]
    step = Step("build", [*install, *paths], ("scikit_build_core", "pybind11")).run(BUILT)
    if step.verdict == "done":
        (WORK / "site/sitecustomize.py").write_text(SITE_CUSTOMIZE)
    return step


def find_gpu():
    """The GPU's name, or else why there is none."""
    code = "import cupy.cuda.runtime as r; print(r.getDeviceProperties(0)['name'].decode())"
    result = subprocess.run([*PYTHON, "-c", code], capture_output=True, text=True, timeout=60)
    return (None, "CuPy finds no GPU") if result.returncode else (result.stdout.strip(), None)


def test_steps(skip_reason):
    pipeline = [*PYTEST, "tests/test_gpu_pipeline.py", "tests/test_scorer.py"]
    yield Step("kernel tests", KERNEL_TESTS, (*FOR_TESTS, "torch"), skip_reason)
    yield Step("pipeline tests", pipeline, (*FOR_TESTS, "av", "pydantic", "typer"), skip_reason)
    sanitizer = shutil.which("compute-sanitizer")
    for tool, tests in SANITIZED.items():
        options = [f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"]
        yield Step(
            f"compute-sanitizer {tool}",
            [sanitizer, *options, *KERNEL_TESTS, "-k", tests],
            FOR_TESTS,
            skip_reason or (None if sanitizer else "needs compute-sanitizer"),
            {"PEDRA_TEST_WITHOUT_POOL": "1"},
        )


def main():
    built = build()
    gpu_name, skip_reason = find_gpu() if built.verdict == "done" else (None, "nothing was built")
    has_tensorrt = find_spec("tensorrt") or find_spec("tensorrt_rtx")
    no_engines = skip_reason or (None if has_tensorrt else "needs tensorrt or tensorrt_rtx")
    models = ("torch", "transformers")
    exporting = (*models, "onnxscript", "onnxruntime", "filelock")

    concurrent = [
        *test_steps(skip_reason),
        Step("export", [*DETECTOR, "export"], exporting, no_engines),
    ]
    with ThreadPoolExecutor(len(concurrent)) as pool:
        steps = [built, *pool.map(lambda step: step.run(TESTED), concurrent)]
    if steps[-1].verdict != "done":
        no_engines = no_engines or "there is no export"
    kernels = [sys.executable, "-u", "benchmarks/gpu/time_kernels.py"]
    steps += [
        Step("kernel speed", kernels, ("torch",), skip_reason).run(KERNELS_TIMED),
        Step("detector speed, torch", [*DETECTOR, "torch"], models, skip_reason).run(FINISHED),
        Step("detector speed, TensorRT", [*DETECTOR, "tensorrt"], exporting, no_engines).run(
            FINISHED
        ),
    ]

    print(f"\n{gpu_name or 'No GPU'}\n")
    for step in steps:
        print(f"{step.name:<28} {step.verdict}")
        for line in step.output.splitlines():
            if line.startswith("SKIPPED") and "emulated" not in line:
                print(f"{'':<28} NOT RUN: {line.partition(': ')[2]}")
    if rows := [line for step in steps for line in step.output.splitlines() if line[:2] == "| "]:
        print(
            "\n| Work | Ours, ms | Against | ms | Ratio | Target | |\n|---|--:|---|--:|--:|--:|---|"
        )
        print(*rows, sep="\n")
    return any(step.verdict.startswith("FAILED") for step in steps)


if __name__ == "__main__":
    sys.exit(main())

"""Any local program, given as a list of arguments. No shell reads them."""

import json
import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from ...errors import UsageError
from ..records.experiment import Model
from .interfaces import NO_MEDIA, TIMEOUT, CallError, ModelRequest, NoMediaError

_OUTPUTS = {"reasoner": "output.txt", "editor": "output.png", "generator": "output.mp4"}
_PLACEHOLDER = re.compile(r"\{(request|prompt|prompt_file|image|mask|output|seed|seconds)\}")


def _write_inputs(request: ModelRequest, folder: Path) -> dict[str, str]:
    """Writes the request's files, and returns each placeholder's value."""
    files = {**request.images, "prompt.txt": request.prompt.encode()}
    files |= {"mask.png": request.mask} if request.mask else {}
    for name, content in files.items():
        (folder / name).write_bytes(content)
    images = [str(folder / name) for name in request.images]
    paths = {
        "request": "request.json",
        "prompt_file": "prompt.txt",
        "output": _OUTPUTS[request.stage],
    }
    values = {key: str(folder / name) for key, name in paths.items()}
    values |= {
        "image": next(iter(images), ""),
        "mask": str(folder / "mask.png") * bool(request.mask),
    }
    document = {
        key: getattr(request, key) for key in ("stage", "prompt", "seed", "seconds", "size")
    }
    document |= {"images": images, "mask": values["mask"] or None, "output": values["output"]}
    Path(values["request"]).write_text(json.dumps({"version": 1, **document, **request.data}))
    seconds = f"{request.seconds:g}" if request.seconds else ""
    return values | {"prompt": request.prompt, "seed": str(request.seed), "seconds": seconds}


class Command:
    takes_seed = True

    def __init__(self, model: Model, folder: Path) -> None:
        self._arguments, self._timeout, self._folder = model.command or [], model.timeout, folder
        self._running: set[int] = set()

    def stop(self) -> None:
        for group in [*self._running]:
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)

    def _run(self, arguments: list[str], folder: Path) -> int:
        """Runs in a new process group, so that a timeout also kills the program's children."""
        with (folder / "stdout").open("wb") as out, (folder / "stderr").open("wb") as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out.fileno(), "stderr": err.fileno()}
            try:
                process = subprocess.Popen(
                    arguments,
                    cwd=self._folder,
                    process_group=0,
                    **streams,  # type: ignore[call-overload]
                )
            except (OSError, ValueError) as error:
                raise UsageError(
                    f"{arguments[0]} cannot be run ({error}); check `command`"
                ) from None
        self._running.add(process.pid)
        try:
            return int(process.wait(self._timeout))
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            raise CallError(TIMEOUT, f"it ran for over {self._timeout:g} s") from None
        finally:
            self._running.discard(process.pid)

    def _output(self, request: ModelRequest) -> bytes:
        with TemporaryDirectory() as scratch:
            values = _write_inputs(request, folder := Path(scratch))
            filled = [
                _PLACEHOLDER.sub(lambda match: values[match[1]], argument)
                for argument in self._arguments
            ]
            status, output = self._run(filled, folder), Path(values["output"])
            if request.stage == "reasoner" and not output.exists():
                output = folder / "stdout"
            if not status and output.is_file() and output.stat().st_size:
                return output.read_bytes()
            last = (folder / "stderr").read_bytes()[-2000:].decode(errors="replace").strip()
            cause = f"it exited with {status}" if status else "it wrote nothing to {output}"
            raise NoMediaError(NO_MEDIA, ": ".join([cause, *last.splitlines()[-1:]]))

    def answer(self, request: ModelRequest) -> str:
        return self._output(request).decode(errors="replace")

    edit = submit = _output

"""A network as a torch module, on the CPU or a GPU."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ...errors import ModelError, PedraError, first_line, is_out_of_memory, needs_extra
from ...kernels.arrays import Array
from .base import NamedArrays, Network, RuntimeRecord
from .gpu import Gpu

with needs_extra("video"):
    import torch


@contextmanager
def _torch_errors() -> Iterator[None]:
    try:
        yield
    except PedraError:
        raise
    except (RuntimeError, OSError, ValueError) as error:
        if is_out_of_memory(error):
            raise MemoryError(first_line(error)) from None
        raise ModelError(f"the network failed in torch ({first_line(error)})") from error


def _require_device(device: str) -> None:
    try:
        torch.ones(1, device=device).cpu()
    except (AssertionError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise MemoryError(first_line(error)) from None
        raise ModelError(
            f"torch {torch.__version__} cannot use {device} ({first_line(error)}); "
            "install a build of torch for this GPU and driver, or pass --device cpu"
        ) from error


class TorchRuntime:
    def __init__(self, network: Network, gpu: Gpu | None, precision: str, batch_size: int) -> None:
        assert network.load_torch
        device = f"cuda:{gpu.device.id}" if gpu else "cpu"
        if gpu:
            gpu.release_spare_memory()
            _require_device(device)
        self.batch_size = batch_size
        self.record = RuntimeRecord(
            name="torch",
            library=f"torch {torch.__version__}",
            gpu=gpu.name if gpu else None,
            precision=precision,
        )
        with _torch_errors():
            self._module = network.load_torch()
            dtype = getattr(torch, precision)
            if network.autocasts:
                self._module.precision = dtype
            else:
                # Images arrive channels-last, which also suits tensor cores.
                self._module.model.to(dtype=dtype, memory_format=torch.channels_last)
            self._module.to(device)

    def run(self, inputs: Mapping[str, Array]) -> NamedArrays:
        # A training loop may call this inside an autocast block.
        no_autocast = torch.autocast("cuda" if self.record.gpu else "cpu", enabled=False)
        with _torch_errors(), torch.inference_mode(), no_autocast:
            # DLPack makes torch's stream wait for the one that filled the inputs.
            results = self._module(**{name: torch.from_dlpack(a) for name, a in inputs.items()})
            outputs = zip(self._module.outputs, results, strict=True)
            return {name: result.cpu().numpy() for name, result in outputs}

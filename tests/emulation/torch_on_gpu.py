"""Makes torch believe in the emulated GPU. Its tensors there are CPU tensors that claim a GPU."""

from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import torch

from . import cuda, cupy


class GpuTensor(torch.Tensor):
    device = torch.device("cuda", 0)

    def __dlpack__(self, **options):
        return cupy.ndarray(self.as_subclass(torch.Tensor).numpy(), 0, self)

    def __dlpack_device__(self):
        return 2, 0


class Stream:
    def __init__(self):
        self.cuda_stream = cuda.Stream().ptr


def _is_cuda_device(value):
    return isinstance(value, torch.device | str) and str(value).startswith("cuda")


class _OnGpu(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        options = options or {}
        if not any(map(_is_cuda_device, [*arguments, *options.values()])):
            return function(*arguments, **options)
        if function is torch.empty and options.get("dtype") is torch.uint8:
            return torch.from_numpy(cuda.allocate(*arguments))
        if function is torch.device:
            return function(*arguments)
        result = function(
            *("cpu" if _is_cuda_device(value) else value for value in arguments),
            **{key: "cpu" if _is_cuda_device(value) else value for key, value in options.items()},
        )
        return result.as_subclass(GpuTensor) if function is torch.Tensor.to else result


@contextmanager
def torch_on_gpu():
    streams = [SimpleNamespace(cuda_stream=0)]

    @contextmanager
    def stream(chosen):
        streams.append(chosen)
        yield
        streams.pop()

    def from_dlpack(array, on_host=torch.from_dlpack):
        if not isinstance(array, cupy.ndarray):
            return on_host(array)
        tensor = torch.from_numpy(array.bytes_on_card).as_subclass(GpuTensor)
        tensor.owner = array
        return tensor

    with ExitStack() as patches:
        patches.enter_context(patch.object(torch, "from_dlpack", from_dlpack))
        replaced = patch.multiple(
            torch.cuda,
            current_stream=lambda device=None: streams[-1],
            Stream=Stream,
            stream=stream,
            device=cuda.Device,
        )
        patches.enter_context(replaced)
        patches.enter_context(_OnGpu())
        yield

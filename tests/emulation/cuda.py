"""Stands in for `cupy.cuda`. Work is done at once, and `gpu_state` records what was asked for."""

import threading
import weakref
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from types import SimpleNamespace

import numpy as np


@dataclass
class GpuState:
    devices: int = 2
    capacity: float = float("inf")  # bytes
    used: int = 0
    launches: list = field(default_factory=list)  # of (kernel, device, stream)
    waits: list = field(default_factory=list)  # of (stream, the stream that it waits for)
    contexts: set = field(default_factory=set)  # the devices that have been current
    round_trips: int = 0
    replays: int = 0


gpu_state = GpuState()
_allocations = weakref.WeakValueDictionary()  # by address


class _Current(threading.local):
    device, stream, allocator = 0, None, None


current = _Current()


class OutOfMemoryError(MemoryError):
    pass


class CUDARuntimeError(RuntimeError):
    pass


def _device_count():
    if not gpu_state.devices:
        raise CUDARuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
    return gpu_state.devices


runtime = SimpleNamespace(
    CUDARuntimeError=CUDARuntimeError,
    getDeviceCount=_device_count,
    getDeviceProperties=lambda device: {"name": b"Emulated GPU", "major": 8, "minor": 0},
)
memory = SimpleNamespace(OutOfMemoryError=OutOfMemoryError)


class _Memory(np.ndarray):
    def __del__(self):
        gpu_state.used -= getattr(self, "counted", 0)


def allocate(size):
    """Filled with rubbish, and no longer than asked for, so that ASan sees a stray access."""
    if gpu_state.used + size > gpu_state.capacity:
        raise OutOfMemoryError(f"Out of memory allocating {size} bytes")
    block = _Memory(size, np.uint8)
    block[:], block.counted, block.device_id = 0xA5, size, current.device
    gpu_state.used += size
    _allocations[block.ctypes.data] = block
    return block


def memory_at(address, size):
    """Those bytes, if they lie in a live allocation."""
    for start, block in list(_allocations.items()):
        if start <= address and address + size <= start + len(block):
            return block[address - start :][:size].view(np.ndarray), block.device_id
    raise CUDARuntimeError("cudaErrorIllegalAddress: an illegal memory access was encountered")


def alloc(size):
    if current.allocator is None or not size:
        return allocate(size).view(np.ndarray), None
    pointer = current.allocator(size)
    return memory_at(pointer.ptr, size)[0], pointer


@contextmanager
def using_allocator(allocator=None):
    before, current.allocator = current.allocator, allocator
    try:
        yield
    finally:
        current.allocator = before


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id=-1):
        self.ptr, self.owner = ptr, owner


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr = mem, mem.ptr + offset


class Device:
    def __init__(self, device=None):
        self.id = current.device if device is None else device

    @property
    def mem_info(self):
        total = min(gpu_state.capacity, 80e9)
        return int(total - gpu_state.used), int(total)

    def use(self):
        if self.id >= _device_count():
            raise CUDARuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        current.device = self.id
        gpu_state.contexts.add(self.id)

    def __enter__(self):
        vars(current).setdefault("devices", []).append(Device())
        self.use()

    def __exit__(self, *args):
        current.devices.pop().use()


class Graph:
    def __init__(self, work):
        self._work = work

    def launch(self, stream=None):
        gpu_state.replays += 1
        for step in self._work:
            step()


class Stream:
    _handles = count(100)
    captures = {}  # noqa: RUF012

    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else next(self._handles)

    @classmethod
    def from_external(cls, obj):
        stream = cls()
        version, stream.ptr = obj.__cuda_stream__()
        assert version == 0 and type(stream.ptr) is int
        return stream

    def use(self):
        current.stream = self

    def record(self, event=None):
        return SimpleNamespace(stream=self.ptr)

    def wait_event(self, event):
        gpu_state.waits.append((self.ptr, event.stream))

    def synchronize(self):
        assert self.ptr not in self.captures, "a capturing stream cannot be waited for"
        gpu_state.round_trips += 1

    def begin_capture(self, mode=None):
        assert self.ptr, "the default stream cannot be captured"
        self.captures[self.ptr] = []

    def end_capture(self):
        return Graph(self.captures.pop(self.ptr))


Stream.null = Stream(null=True)


def get_current_stream(device_id=-1):
    return current.stream or Stream.null


def enqueue(stream, work):
    Stream.captures[stream].append(work) if stream in Stream.captures else work()

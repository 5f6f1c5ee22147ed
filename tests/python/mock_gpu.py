"""Arrays on the mock driver's GPUs, for the programs of test_mock_gpu.py. Their memory is the host's."""

import ctypes
import sys
import types
from pathlib import Path

import numpy as np
import safecuda

CUDA, PINNED, MANAGED = 2, 3, 13  # DLPack's devices.

driver = ctypes.CDLL("libcuda.so.1")
driver_with_gil = ctypes.PyDLL("libcuda.so.1")
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Array:
    def __init__(self, dtype: str = "f4", device: int = CUDA, number: int = 0) -> None:
        self.array, self.device = np.ones(4, dtype), (device, number)
        self.streams: list[int | None] = []

    def __dlpack__(self, stream: int | None = None, max_version: object = None) -> object:
        self.streams.append(stream)
        capsule = self.array.__dlpack__(max_version=(1, 0))
        (ctypes.c_int32 * 2).from_address(_pointer_of(capsule, b"dltensor_versioned") + 40)[:] = self.device
        return capsule


def load(**options: object) -> safecuda.Module:
    return safecuda.load(Path(__file__).with_name("kernels.scu"), **options)


def fail_a_check(module: safecuda.Module) -> None:
    driver.mock_cuda_fail_checks(True)
    module.look_up(Array("i4"), Array(), Array())


def read() -> None:
    """Waits for the GPU, as another library does before it hands out a result."""
    driver.cuCtxSynchronize()


def raises(work: object) -> bool:
    try:
        work()
    except safecuda.LaunchError as error:
        assert type(error) is safecuda.LaunchError and "777" in str(error), error
        return True
    return False


def pretend_cupy(log: list[str]) -> types.ModuleType:
    """Just as much of CuPy as safecuda uses. `log` gets what its allocator does."""

    class Memory:
        def __init__(self, size: int) -> None:
            self.bytes = np.zeros(size + 256, "u1")
            self.ptr = -(-self.bytes.ctypes.data // 256) * 256
            log.append(f"allocate {size}")

        def __del__(self) -> None:
            log.append("release")

    class Device:
        def __init__(self, number: int = 0) -> None:
            self.id = number

        def __enter__(self) -> None: ...
        def __exit__(self, *error: object) -> None: ...

    class ndarray:
        def __init__(self, dtype: str = "f4") -> None:
            self.data, self.device = Memory(16), Device()
            self.dtype, self.shape, self.strides = np.dtype(dtype), (4,), (4,)
            self.flags = types.SimpleNamespace(c_contiguous=True)

    stream = types.SimpleNamespace(ptr=16)
    cupy = sys.modules["cupy"] = types.ModuleType("cupy")
    cupy.ndarray = ndarray
    cupy.cuda = types.SimpleNamespace(alloc=Memory, Device=Device, get_current_stream=lambda gpu=0: stream)
    return cupy

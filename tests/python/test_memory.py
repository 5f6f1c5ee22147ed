import ctypes
import gc
import sys
import weakref

import numpy as np
import pytest
import safecuda

SOURCE = "__global__ void k(int n, int x[n]) @ {block == 1, thread == 1} { if (n > 0) x[0] += %d; }"


class HeapInfo(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in "a b c d mapped e f used g h".split()]


def heap_bytes():
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = HeapInfo
    gc.collect()
    info = mallinfo()
    return info.used + info.mapped + 16 * sys.getallocatedblocks()


def growth(step, count):
    for i in range(count // 10):
        step(i)
    before = heap_bytes()
    for i in range(count):
        step(i)
    return heap_bytes() - before


def test_launches_keep_nothing():
    k, x = safecuda.compile(SOURCE % 1).k, np.zeros(1, np.int32)
    references = sys.getrefcount(x)
    assert growth(lambda i: k(x=x), 10_000) < 8 * 10_000
    assert (x[0], sys.getrefcount(x)) == (11_000, references)


def test_refusals_keep_nothing():
    k = safecuda.compile(SOURCE % 1).k
    assert (
        growth(lambda i: pytest.raises(safecuda.LaunchError, k, x=np.zeros(1) if i % 2 else "x"), 4000)
        < 8 * 4000
    )


def test_dropped_programs_keep_nothing():
    assert growth(lambda i: safecuda.compile(SOURCE % i).k(np.zeros(1, np.int32)), 200) < 200 * 200


def test_an_entry_point_outlives_its_module_and_no_more():
    module = safecuda.compile(SOURCE % 1)
    k, x = module.k, np.zeros(1, np.int32)
    del module
    k(x)
    alive = weakref.ref(k)
    del k
    assert (x[0], alive()) == (1, None)

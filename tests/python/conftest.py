import os
from pathlib import Path

import pytest
import safecuda

HAS_GPU = safecuda.gpu_name() is not None
if os.environ.get("SAFECUDA_TEST_DEVICE") == "cuda" and not HAS_GPU:
    raise pytest.UsageError("the GPU tests were asked for, and there is no GPU")


@pytest.fixture(scope="session", autouse=True)
def no_cache():
    os.environ["SAFECUDA_CACHE"] = "off"


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("SAFECUDA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def kernels(no_cache):
    return safecuda.load(Path(__file__).with_name("kernels.scu"))


@pytest.fixture(params=["cpu", "cuda"] if HAS_GPU else ["cpu"])
def device(request):
    if request.param == "cuda" and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return request.param

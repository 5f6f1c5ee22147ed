import zlib

import numpy as np
import pytest
from support import SEED


@pytest.fixture
def random(request):
    return np.random.default_rng([SEED, zlib.crc32(request.node.name.encode())])

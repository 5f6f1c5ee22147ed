"""Sums the rows of a NumPy array on the CPU device. With PyTorch's or CuPy's arrays, it runs on their GPU."""

from pathlib import Path

import numpy as np
import safecuda

module = safecuda.load(Path(__file__).parents[1] / "row_sums.scu")
a = np.arange(12, dtype=np.float32).reshape(3, 4)
out = np.empty(3, np.float32)
module.row_sums(a=a, out=out)
print(out)

try:
    module.row_sums(a=a, out=a[0, :3])
except safecuda.LaunchError as refusal:
    print(refusal)

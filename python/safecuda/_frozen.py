"""Arrays that nothing can write, whose facts are tested only once."""

import sys
from typing import Any

from . import _native
from ._session import session


class Frozen(_native.Frozen):
    """What `frozen` gives. It serves a `const` parameter, and shows its memory to no other library."""

    def __init__(self, array: Any) -> None:
        super().__init__(session, _packed(array))
        self.dtype = getattr(array, "dtype", None)  # As the array's own library names it.

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no dimensions has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<frozen array of {self.dtype} with the shape {self.shape}>"


def _packed(array: Any) -> Any:
    """An array of any other library keeps its strides."""
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        return array.contiguous() if array.layout == torch.strided else array
    for name in "numpy", "cupy":
        if (library := sys.modules.get(name)) and isinstance(array, library.ndarray):
            return array if array.flags.c_contiguous else array.copy(order="C")
    return array


def frozen(array: object) -> Frozen:
    """A private copy of an array of integers, on the same device, that nothing can write.

    It remembers which of `ascending`, `distinct` and `within` have been tested, so only the first launch that
    requires one pays for it. The copy is made on the library's current stream, and does not wait.
    """
    return array if isinstance(array, Frozen) else Frozen(array)

"""What safecuda raises and warns of."""

import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Diagnostic:
    """An error or a warning about a program. `text` is what the `safecuda` command would print."""

    severity: str
    code: str
    message: str
    file: str
    line: int
    column: int
    text: str = field(repr=False)
    unchecked: str = field(default="", repr=False)  # The function that a warning says was not checked.


class Error(Exception):
    """The base of safecuda's exceptions."""

    __module__ = "safecuda"


class CompileError(Error):
    """A program was rejected, or could not be compiled as asked."""

    __module__ = "safecuda"

    def __init__(self, message: str, diagnostics: Sequence[Diagnostic] = ()) -> None:
        super().__init__(message)
        self.diagnostics = list(diagnostics)


class LaunchError(Error):
    """A launch was refused before anything ran, or a run-time check failed."""

    __module__ = "safecuda"


class ArgumentError(LaunchError, TypeError):
    """A call cannot be made as it stands: an argument is missing, say, or names no parameter."""

    __module__ = "safecuda"


class InternalError(Error):
    """A bug in safecuda."""

    __module__ = "safecuda"


class KernelWarning(UserWarning):
    """A warning from the compiler, or the CPU device's that a kernel read memory which nothing wrote."""

    __module__ = "safecuda"


def deliver(printed: bytes, warned: Sequence[str]) -> None:
    """Passes on what a launch on the CPU device had to say."""
    print(printed.decode(errors="replace"), end="", file=sys.stdout)
    for text in warned:
        warnings.warn(text.rstrip(), KernelWarning, stacklevel=2)

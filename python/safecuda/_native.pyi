from collections.abc import Mapping, Sequence

from ._errors import Diagnostic
from ._parameters import Parameter

version: str

class Program:
    @property
    def diagnostics(self) -> list[Diagnostic]: ...
    @property
    def names(self) -> list[str]: ...
    @property
    def lookups(self) -> list[tuple[bytes, bytes, bytes | None]]:
        """Each path of a source, the file that it led to, and that file's text."""

    @property
    def arch(self) -> str: ...
    @property
    def digest(self) -> str:
        """Tells these sources, imports included, from any others."""

class Launchable:
    def __init__(self, program: Program, index: int, /) -> None: ...
    def __call__(self, /, *args: object, **kwargs: object) -> None: ...
    def accepts(self, /, *args: object, **kwargs: object) -> bool:
        """Whether the launcher would take such a call."""

    def time(self, /, *args: object, **kwargs: object) -> float:
        """The device's seconds for one such call, which writes only to copies of the arrays."""

    def measure(self, known: Mapping[str, object], /) -> dict[str, list[int]]:
        """Every array's shape, from the numbers and shapes that are known."""

    @property
    def name(self) -> str: ...
    @property
    def parameters(self) -> tuple[Parameter, ...]: ...

class Session:
    def compile(
        self,
        path: bytes,
        text: bytes,
        lookups: Sequence[tuple[bytes, bytes, bytes | None]],
        kernel: str,
        arch: str,
        auto_sync: bool,
        deny_runtime_checks: bool,
        deny_unsafe: bool,
        cache: bool,
    ) -> Program: ...
    def synchronize(self) -> None: ...
    def wait(self) -> None:
        """As `synchronize`, but leaves failed checks where they are."""

    def close(self) -> bool:
        """Prints the failed checks that nothing has raised, and says whether there have been any."""

    @staticmethod
    def has_failure() -> bool: ...
    @staticmethod
    def count_as_unraised() -> None:
        """Keeps the process from exiting with 0."""

    def tell(self, thread: int, exception: type[BaseException], /) -> None:
        """If a check has failed, has the thread raise this when it next runs Python."""

    def layouts_of(self, /, *args: object, **kwargs: object) -> str: ...

class Frozen:
    def __init__(self, session: Session, array: object, /) -> None: ...
    @property
    def shape(self) -> tuple[int, ...]: ...

def gpu_name() -> str | None:
    """The first GPU's name, or None where there is none that safecuda can use."""

def recall(key: str, /) -> str | None: ...
def remember(key: str, text: str, /) -> None: ...

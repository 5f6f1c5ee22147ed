"""Picks the fastest template arguments for each layout of a call's arrays."""

import functools
from collections.abc import Iterable, Mapping

from . import _native
from ._errors import ArgumentError, CompileError, LaunchError
from ._module import Entry, spell
from ._parameters import Parameter
from ._session import session


class Tuned:
    """Is called as its template is. See `autotune`."""

    def __init__(self, template: Entry, candidates: Iterable[object]) -> None:
        self._template = template
        self._candidates = [c if isinstance(c, tuple) else (c,) for c in candidates]
        if not self._candidates:
            raise ValueError("autotune needs at least one candidate")
        self._chosen: dict[str, Entry] = {}
        self.name = template.name.partition("<")[0]
        self.rejected: dict[tuple[object, ...], CompileError] = {}
        self.seconds: dict[tuple[object, ...], float] = {}  # Of the latest call that timed them.

    def __call__(self, /, *args: object, **kwargs: object) -> None:
        self.choose(*args, **kwargs)(*args, **kwargs)

    def choose(self, /, *args: object, **kwargs: object) -> Entry:
        """The entry point that such a call launches. It leaves the arrays alone."""
        layouts = session.layouts_of(*args, **kwargs)
        if (entry := self._chosen.get(layouts)) is not None:
            return entry
        key = f"{self._identity} {layouts}"
        by_text = {_text_of(candidate): candidate for candidate in self._candidates}
        best = by_text.get(_native.recall(key) or "")
        if best is None:
            self._time_candidates(args, kwargs)
            if not self.seconds:
                return self._first_accepted  # Its launch fails as the trials did, and says why.
            best = min(self.seconds, key=self.seconds.__getitem__)
            _native.remember(key, _text_of(best))
        entry = self._chosen[layouts] = self._template[best]
        return entry

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self._first_accepted.parameters

    def measure(self, known: Mapping[str, object], /) -> dict[str, list[int]]:
        return self._first_accepted.measure(known)

    def _time_candidates(self, args: tuple[object, ...], kwargs: dict[str, object]) -> None:
        seconds = {}
        for candidate in self._candidates:
            if (entry := self._accepted(candidate)) is None:
                continue
            try:
                seconds[candidate] = entry.time(*args, **kwargs)
            except ArgumentError:
                raise
            except LaunchError:
                continue
        self.seconds = seconds

    def _accepted(self, candidate: tuple[object, ...]) -> Entry | None:
        if candidate not in self.rejected:
            try:
                return self._template[candidate]
            except CompileError as error:
                self.rejected[candidate] = error.with_traceback(None)
        return None

    @functools.cached_property
    def _first_accepted(self) -> Entry:
        for candidate in self._candidates:
            if (entry := self._accepted(candidate)) is not None:
                return entry
        first = self.rejected[self._candidates[0]]
        raise CompileError(
            f"every candidate for `{self.name}` is rejected. The first:\n{first}", first.diagnostics
        )

    @functools.cached_property
    def _identity(self) -> str:
        entry = self._first_accepted
        options = sorted(entry._instances.source.options.items())
        candidates = [_text_of(candidate) for candidate in self._candidates]
        return f"autotune {entry._program.digest} {self.name} {options} {candidates} {_native.gpu_name()}"


def _text_of(candidate: tuple[object, ...]) -> str:
    return f"<{', '.join(map(spell, candidate))}>"


def autotune(template: Entry, candidates: Iterable[object]) -> Tuned:
    """Wraps a template so that each call runs the fastest of the candidates, which are template arguments.

    The first call with new shapes, strides or types times them all on copies of the writable arrays, passing
    over those that the checker rejects or the launcher refuses. The choice is kept, on disk too.
    """
    return Tuned(template, candidates)

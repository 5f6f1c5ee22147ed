"""Compiled programs, and their entry points."""

import numbers
import os
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, cast

from . import _native
from ._errors import ArgumentError, CompileError, KernelWarning
from ._parameters import Parameter, type_of
from ._session import session

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Options(TypedDict, total=False):
    """The keywords of `load` and `compile`, which stand for the command's flags."""

    arch: str | None
    auto_sync: bool
    deny_runtime_checks: bool
    deny_unsafe: bool
    cache: bool


DEFAULTS = Options(arch=None, auto_sync=True, deny_runtime_checks=False, deny_unsafe=False, cache=True)


@dataclass(frozen=True)
class Source:
    """A file and its imports as they were loaded, from which templates are instantiated later."""

    path: str
    text: bytes
    options: Options
    # Each path, the file that it led to, and that file's text. With none, imports are read from disk.
    lookups: tuple[tuple[bytes, bytes, bytes | None], ...] = ()

    def with_imports_of(self, program: _native.Program) -> "Source":
        return self if self.lookups else replace(self, lookups=tuple(program.lookups))

    def compile(self, kernel: str = "") -> _native.Program:
        if unknown := self.options.keys() - DEFAULTS.keys():
            raise TypeError(f"unknown option `{min(unknown)}`: the options are {', '.join(DEFAULTS)}")
        options = DEFAULTS | self.options
        try:
            program = session.compile(
                os.fsencode(self.path),
                self.text,
                self.lookups,
                kernel,
                options["arch"] or "",
                bool(options["auto_sync"]),
                bool(options["deny_runtime_checks"]),
                bool(options["deny_unsafe"]),
                bool(options["cache"]),
            )
        except ArgumentError as error:
            raise CompileError(str(error)) from None
        diagnostics = program.diagnostics
        if any(diagnostic.severity == "error" for diagnostic in diagnostics):
            raise CompileError("".join(diagnostic.text for diagnostic in diagnostics).rstrip(), diagnostics)
        return program


def spell(argument: object) -> str:
    """A template argument as source text."""
    if isinstance(argument, str):
        return argument
    if isinstance(argument, bool):
        return "true" if argument else "false"
    if isinstance(argument, numbers.Integral):
        return str(int(argument))
    if argument is int or argument is float:
        return argument.__name__
    try:
        return type_of(argument)
    except TypeError:
        message = f"a template argument is an integer, a bool, a dtype or source text, not {argument!r}"
        raise CompileError(message) from None


class Instances(dict[object, "Entry"]):
    """A template's entry points by their arguments, each compiled when it is first asked for."""

    def __init__(self, source: Source, name: str) -> None:
        self.source = source
        self.name = name

    def __missing__(self, key: object) -> "Entry":
        arguments = key if isinstance(key, tuple) else (key,)
        entry = self[key] = select(self.source, f"{self.name}<{', '.join(map(spell, arguments))}>")
        return entry


class Entry(_native.Launchable):
    """A kernel or a host function. Call it to launch it, or index it to give template arguments."""

    def __init__(self, source: Source, program: _native.Program, index: int) -> None:
        super().__init__(program, index)
        self._program = program
        self._instances = Instances(source, self.name.partition("<")[0])

    def __getitem__(self, arguments: object) -> "Entry":
        return self._instances[arguments]

    def __reduce__(self) -> tuple[object, ...]:
        return select, (self._instances.source, self.name)

    def __repr__(self) -> str:
        return f"<safecuda.Entry {self.name}({', '.join(parameter.name for parameter in self.parameters)})>"


class Template:
    """A template that has no default for some argument."""

    def __init__(self, source: Source, name: str) -> None:
        self.name = name
        self._instances = Instances(source, name)

    def __getitem__(self, arguments: object) -> Entry:
        return self._instances[arguments]

    def __call__(self, /, *args: object, **kwargs: object) -> None:
        raise self._needs_arguments()

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        raise self._needs_arguments()

    def _needs_arguments(self) -> ArgumentError:
        return ArgumentError(f"`{self.name}` is a template: give its arguments, as in {self.name}[...](...)")

    def __repr__(self) -> str:
        return f"<safecuda template {self.name}[...]>"


def select(source: Source, kernel: str) -> Entry:
    program = source.compile(kernel)
    # What was selected comes after all that it calls.
    return Entry(source.with_imports_of(program), program, len(program.names) - 1)


class Module:
    """A program that has been proved. Its entry points are its attributes, and its items too."""

    def __init__(self, source: Source) -> None:
        program = source.compile()
        self._source = source = source.with_imports_of(program)
        self._entries: dict[str, Any] = {}
        names = [name.partition("<")[0] for name in program.names]
        for index, name in enumerate(names):
            # Where host functions use other instances of a template, its defaults tell which one is meant.
            self._entries[name] = Entry(source, program, index) if names.count(name) == 1 else None
        for warning in program.diagnostics:
            if warning.unchecked:
                self._entries[warning.unchecked] = Template(source, warning.unchecked)
            else:
                warnings.warn(warning.text.rstrip(), KernelWarning, stacklevel=3)
        # As plain attributes, they are found without running any Python.
        vars(self).update({name: entry for name, entry in self._entries.items() if entry is not None})

    def __getitem__(self, name: str) -> Entry:
        """An entry point by the name that `--kernel` takes, such as "gemm<128, 256>"."""
        if self._entries.get(name) is None:
            self._entries[name] = select(self._source, name)
        entry: Entry = self._entries[name]
        return entry

    def __getattr__(self, name: str) -> Entry:
        if name in vars(self).get("_entries", ()):
            return self[name]
        if any(other.startswith(f"{name}::") for other in dir(self)):
            return cast(Entry, Namespace(self, name))
        raise AttributeError(f"the program has no entry point `{name}`, only: {', '.join(dir(self))}")

    def __reduce__(self) -> tuple[object, ...]:
        return Module, (self._source,)

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def __dir__(self) -> list[str]:
        return [name for name in vars(self).get("_entries", ()) if "<" not in name]

    def __repr__(self) -> str:
        return f"<safecuda.Module {self._source.path}: {', '.join(dir(self))}>"


@dataclass(frozen=True)
class Namespace:
    """Makes `module.blas.gemm` mean `blas::gemm`."""

    _module: Module
    _name: str

    def __getattr__(self, name: str) -> Entry:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._module.__getattr__(f"{self._name}::{name}")


def load(path: str | os.PathLike[str], **options: "Unpack[Options]") -> Module:
    """Compiles a file, or finds it in the cache. Raises `CompileError` if it is rejected."""
    return Module(Source(os.path.abspath(path), Path(path).read_bytes(), options))


def compile(text: str, path: str | os.PathLike[str] = "<string>", **options: "Unpack[Options]") -> Module:
    """Compiles source text as if it stood in the file `path`, beside which imports are found."""
    return Module(Source(os.fspath(path), text.encode(errors="surrogatepass"), options))

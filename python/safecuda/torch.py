"""Entry points as PyTorch operators, which autograd and `torch.compile` understand."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch
from torch._library.autograd import make_autograd_impl

from . import _shapes, _tensors
from ._autotune import Tuned
from ._errors import LaunchError
from ._module import Entry
from ._parameters import TYPES, Parameter, python_name

__all__ = ["custom_op"]

DTYPES = {ours: getattr(torch, theirs) for theirs, ours in TYPES.items()}
GRAD = "grad_"


def custom_op(
    name: str,
    forward: Entry | Tuned,
    *,
    backward: Entry | Tuned | None = None,
    in_place: Collection[str] = (),
    zeroed: bool = True,
) -> Callable[..., Any]:
    """Registers `forward` as the operator `name`, which is of the form "library::operator".

    The operator takes the `const` arrays, those named `in_place`, and the scalars that their shapes do not
    give. It allocates the other arrays, as zeros if `zeroed`, and returns them.

    `backward` has parameters named as `forward`'s are, to receive their values. It reads `grad_y` for an
    output `y`, and writes `grad_x` for each input `x` that has a gradient. A gradient that it leaves out is
    an error when autograd needs it.
    """
    if backward is not None and in_place:
        raise ValueError(f"`{name}` writes in place, so PyTorch does not let it have a backward kernel")
    functional = _Functional(forward, in_place, zeroed)
    gradient = None if backward is None else _Gradient(functional, backward, zeroed)
    operator = functional.register(name)
    if gradient is not None:
        gradient.register(f"{name}_backward", operator)
    functional.guard_scalars(name, operator)
    return operator  # type: ignore[no-any-return]


class _Operator(torch.library.CustomOpDef):  # type: ignore[misc]
    """Refuses a tensor for any scalar, in words that say why, and takes NumPy's numbers."""

    name: str
    scalars: tuple[tuple[int, str], ...]  # The place and the name of each.

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        for place, name in self.scalars:
            if isinstance(args[place] if place < len(args) else kwargs.get(name), torch.Tensor):
                raise LaunchError(
                    f"launch of `{self.name}` refused: `{name}` is a scalar, and a tensor there would lose its "
                    "gradient and be a constant in a trace: pass its `.item()`, or declare an array of one element"
                )
        return self._opoverload(*map(_plain, args), **{name: _plain(value) for name, value in kwargs.items()})


def _plain(value: Any) -> Any:
    return value.item() if type(value).__module__ == "numpy" and value.ndim == 0 else value


class _Functional:
    """An entry point as a function from its inputs to new outputs."""

    def __init__(
        self, entry: Entry | Tuned, in_place: Collection[str], zeroed: bool, shaped: bool = False
    ) -> None:
        self.entry = entry
        self.parameters = entry.parameters
        self.in_place = in_place
        self.allocate = torch.zeros if zeroed else torch.empty
        writable = [p for p in self.parameters if p.writable]
        if strays := set(in_place) - {p.name for p in writable}:
            raise ValueError(f"`{entry.name}` has no writable array `{min(strays)}`")
        self.outputs = [p for p in writable if p.name not in in_place]
        for p in self.parameters:
            if p.type not in DTYPES and (p in self.outputs or not p.extents):
                raise ValueError(f"an operator cannot take or return the struct `{p.name}` of `{entry.name}`")

        # With `shaped`, the caller gives each output's shape in its place.
        given = [p for p in self.parameters if p.extents and (shaped or p not in self.outputs)]
        if all(p in self.outputs for p in given):
            raise ValueError(f"`{entry.name}` reads no array, so an operator would not know its device")
        formulas = [f for p in given for f in p.extents] + [f for p in self.parameters for f in p.strides]
        inferable = {name for formula in formulas for name in _shapes.names_in(formula)}
        self.optional = [p for p in self.parameters if p.is_size and p.name in inferable]
        required = [p for p in self.parameters if p in given or not (p.extents or p in self.optional)]
        self.inputs = required + self.optional

    def register(self, name: str) -> Any:
        def run(*values: Any) -> Any:
            arguments = self._by_name(values)
            outputs = self._allocate_outputs(arguments)
            for p in self.inputs:
                if p.extents and not p.writable:
                    arguments[p.name] = _laid_out(p, arguments[p.name])
            self.entry(**(arguments | outputs))
            return _packed(outputs)

        mutated = [python_name(name) for name in self.in_place]
        operator = torch.library.custom_op(name, run, mutates_args=mutated, schema=self._schema())
        operator.register_fake(lambda *values: _packed(self._allocate_outputs(self._by_name(values))))
        self._guard_autograd(name, operator)
        if self.in_place:
            self._resolve_negative_bits(operator)
        return operator

    def guard_scalars(self, name: str, operator: Any) -> None:
        if scalars := tuple((i, python_name(p.name)) for i, p in enumerate(self.inputs) if not p.extents):
            operator.__class__, operator.name, operator.scalars = _Operator, name, scalars

    def _resolve_negative_bits(self, operator: Any) -> None:
        """PyTorch's own kernel for them takes an operator to return the tensor that it writes."""

        def resolved(*values: Any) -> Any:
            plain = [value.resolve_neg() if isinstance(value, torch.Tensor) else value for value in values]
            result = operator._opoverload(*plain)
            for p, value, copy in zip(self.inputs, values, plain, strict=False):
                if p.writable and value.is_neg():
                    value.copy_(copy)
            return result

        operator._lib.impl(operator._name, resolved, "Negative")

    def _guard_autograd(self, name: str, operator: Any) -> None:
        """PyTorch's own autograd kernel drops tangents, and leaves a write in place out of a tensor's history."""
        differentiate = make_autograd_impl(operator._opoverload, operator)

        def guarded(keys: Any, *values: Any) -> Any:
            arrays = [
                (p, value)
                for p, value in zip(self.inputs, values, strict=False)
                if isinstance(value, torch.Tensor)
            ]
            if _tensors.has_tangent(tensor for _, tensor in arrays):
                raise RuntimeError(f"`{name}` has no forward-mode derivative, and an input has a tangent")
            if (
                not self.in_place
                or not torch.is_grad_enabled()
                or not any(t.requires_grad for _, t in arrays)
            ):
                return differentiate(keys, *values)
            read, written = ([t for p, t in arrays if p.writable == writable] for writable in (False, True))
            _tensors.refuse_if_unmarkable(name, read, written)
            result = differentiate(keys, *values)
            _tensors.mark_underivable(name, read, written)
            return result

        for key in ("AutogradCPU", "AutogradCUDA"):
            operator._lib.impl(operator._name, guarded, key, with_keyset=True)

    def _schema(self) -> str:
        inputs = ", ".join(self._declaration(p, i) for i, p in enumerate(self.inputs))
        return f"({inputs}) -> ({', '.join('Tensor' for _ in self.outputs)})"

    def _declaration(self, p: Parameter, index: int) -> str:
        name = python_name(p.name)
        if p in self.optional:
            return f"SymInt? {name}=None"
        if p in self.outputs:
            return f"SymInt[] {name}"
        if p.extents:
            return f"Tensor(a{index}!) {name}" if p.writable else f"Tensor {name}"
        if p.type == "bool":
            return f"bool {name}"
        # PyTorch would turn a tensor into a `float` before any kernel saw it, and drop its gradient.
        return f"Scalar {name}" if DTYPES[p.type].is_floating_point else f"SymInt {name}"

    def _by_name(self, values: Sequence[Any]) -> dict[str, Any]:
        return {p.name: value for p, value in zip(self.inputs, values, strict=False) if value is not None}

    def _allocate_outputs(self, arguments: Mapping[str, Any]) -> dict[str, torch.Tensor]:
        if not self.outputs:
            return {}
        known = {name: v.shape if isinstance(v, torch.Tensor) else v for name, v in arguments.items()}
        shapes = _shapes.derive(self.parameters, known) or self.entry.measure(_concrete(known))
        device = next(v.device for v in arguments.values() if isinstance(v, torch.Tensor))
        return {
            p.name: self.allocate(shapes[p.name], dtype=DTYPES[p.type], device=device) for p in self.outputs
        }


def _concrete(value: Any) -> Any:
    """Pins symbolic integers to their present values, so `torch.compile` compiles again for others."""
    if isinstance(value, dict):
        return {name: _concrete(item) for name, item in value.items()}
    if isinstance(value, Sequence):
        return [int(item) for item in value]
    return int(value) if isinstance(value, torch.SymInt) else value


def _laid_out(parameter: Parameter, tensor: torch.Tensor) -> torch.Tensor:
    """Copies only a tensor whose strides the parameter cannot take, as a broadcast gradient's often are."""
    pairs = zip(parameter.strides, tensor.stride(), strict=False)
    fits = parameter.strides and all(wanted == given for wanted, given in pairs if isinstance(wanted, int))
    return tensor if fits else tensor.contiguous()


def _packed(outputs: Mapping[str, torch.Tensor]) -> Any:
    tensors = tuple(outputs.values())
    return tensors[0] if len(tensors) == 1 else tensors or None


def _unpacked(result: Any) -> Sequence[torch.Tensor]:
    return (result,) if isinstance(result, torch.Tensor) else result


def _zero_or_error(grad: torch.Tensor, message: str) -> torch.Tensor:
    if (grad != 0).any():
        raise RuntimeError(message)
    return grad.new_zeros(())


# An operator, since `torch.compile` traces a gradient for each output before it knows which are used.
_require_zero = torch.library.custom_op("safecuda::require_zero", _zero_or_error, mutates_args=())
_require_zero.register_fake(lambda grad, message: grad.new_zeros(()))


class _Gradient:
    """A backward kernel, fed by name from the forward call."""

    def __init__(self, forward: _Functional, entry: Entry | Tuned, zeroed: bool) -> None:
        self.forward = forward
        self.backward = _Functional(entry, (), zeroed, shaped=True)
        written = {GRAD + p.name for p in forward.inputs if p.extents}
        readable = {p.name for p in forward.parameters} | {GRAD + p.name for p in forward.outputs}
        for p in self.backward.inputs:
            allowed = written if p.writable else readable
            if p.name not in allowed and p not in self.backward.optional:
                raise ValueError(
                    f"`{entry.name}` {'writes' if p.writable else 'reads'} `{p.name}`, "
                    f"which is none of {', '.join(sorted(allowed))}"
                )
        if not self.backward.outputs:
            raise ValueError(f"`{entry.name}` writes none of {', '.join(sorted(written))}")

    def register(self, name: str, forward_operator: Any) -> None:
        operator = self.backward.register(name)
        kernel = self.backward.entry.name
        read, written = {p.name for p in self.backward.inputs}, [p.name for p in self.backward.outputs]

        def backward(ctx: Any, *grads: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
            for p, is_needed in zip(self.forward.inputs, ctx.needs_input_grad, strict=False):
                if is_needed and GRAD + p.name not in written:
                    raise RuntimeError(
                        f"`{p.name}` requires grad, but `{kernel}` does not write `{GRAD}{p.name}`"
                    )
            values = ctx.numbers | dict(zip(ctx.saved_names, ctx.saved_tensors, strict=True))
            unread = []
            for p, grad, (shape, device) in zip(self.forward.outputs, grads, ctx.outputs, strict=True):
                if GRAD + p.name in read:
                    values[GRAD + p.name] = (
                        torch.zeros(shape, dtype=DTYPES[p.type], device=device) if grad is None else grad
                    )
                elif grad is not None:
                    unread.append(
                        _require_zero(
                            grad, f"`{p.name}` has a gradient, but `{kernel}` does not read `{GRAD}{p.name}`"
                        )
                    )
            results = _unpacked(operator(*(values.get(p.name) for p in self.backward.inputs)))
            # Adding the zeros keeps `torch.compile` from dropping their tests.
            by_name = {name: sum(unread, result) for name, result in zip(written, results, strict=True)}
            return tuple(by_name.get(GRAD + p.name) for p in self.forward.inputs)

        forward_operator.register_autograd(backward, setup_context=self._save)

    def _save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        forward = self.forward
        values = forward._by_name(inputs)
        values |= {p.name: tensor for p, tensor in zip(forward.outputs, _unpacked(output), strict=True)}
        tensors = {name: value for name, value in values.items() if isinstance(value, torch.Tensor)}
        ctx.saved_names = [p.name for p in self.backward.inputs if p.name in tensors]
        ctx.save_for_backward(*(tensors[name] for name in ctx.saved_names))

        # An output that the loss does not use then has the gradient None, which needs no test.
        ctx.set_materialize_grads(False)
        ctx.outputs = [(tensor.shape, tensor.device) for tensor in _unpacked(output)]

        shapes = {name: tensor.shape for name, tensor in tensors.items()}
        # The backward call's arrays have strides of their own, so only extents carry over.
        strides = {name for p in forward.parameters for f in p.strides for name in _shapes.names_in(f)}
        numbers = _shapes.scalars(forward.parameters, values | shapes)
        ctx.numbers = {name: number for name, number in numbers.items() if name not in strides}
        ctx.numbers |= {p.name: list(shapes[p.name.removeprefix(GRAD)]) for p in self.backward.outputs}

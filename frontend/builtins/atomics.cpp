// The built-in atomic accesses.
#include <fmt/format.h>

#include "frontend/builtins/builtins.h"

namespace safecuda::frontend {
namespace {

using ir::AtomicKind;
using ir::MemoryOrder;

bool applies_to(AtomicKind kind, ir::Type type) {
  if (kind >= AtomicKind::Exchange) return true;
  return ir::is_integer(type) || (kind <= AtomicKind::Max && type >= ir::Type::F16);
}

Value element_of(const BuiltinCall& call, AtomicKind kind, bool may_be_struct = false) {
  Elaborator& elaborator = call.elaborator;
  const Argument& target = call.arguments[0];
  if (!target.value.is_array() || target.value.view->rank() != 1 ||
      !(may_be_struct || target.value.type->is_number())) {
    elaborator.fail(Code::Type, target.span,
                    fmt::format("`{}` takes the address of a number in an array", call.name),
                    "write `&a[i]`");
  }
  if (target.value.is_const && kind != AtomicKind::Load)
    elaborator.fail(Code::Type, target.span, fmt::format("`{}` is const", target.value.view->name));
  if (!applies_to(kind, target.value.type->scalar)) {
    elaborator.fail(Code::Type, call.span,
                    fmt::format("`{}` does not apply to `{}`", call.name, target.value.type->name));
  }
  const std::vector<OpId>& arrays = target.value.view->arrays;
  if (!arrays.empty() && call.ir[call.ir[arrays[0]].operands[0]].kind == OpKind::Local) {
    elaborator.fail(Code::Type, target.span, "no other thread sees a local array, so it takes no atomics",
                    "use a plain access");
  }
  return elaborator.subscript(target.value, call.ir.i64(0), target.span);
}

MemoryOrder order_of(const BuiltinCall& call, AtomicKind kind) {
  const Argument& last = call.arguments.back();
  const Type* order_type = call.elaborator.program().prelude->names.at("memory_order").type;
  const bool is_order = last.value.kind == ValueKind::Scalars && last.value.type == order_type;
  const ir::Wide code = is_order ? call.ir.integer_of(last.value.scalar()).value_or(-1) : -1;
  if (code < 0 || code > static_cast<int>(MemoryOrder::AcqRel))
    call.elaborator.fail(Code::Type, last.span, "the order is a constant: `acquire`, `release` or `acq_rel`");
  const auto order = static_cast<MemoryOrder>(code);
  if (kind != AtomicKind::Load && kind != AtomicKind::Store) return order;
  const MemoryOrder meaningful = kind == AtomicKind::Load ? MemoryOrder::Acquire : MemoryOrder::Release;
  if (order != MemoryOrder::Relaxed && order != meaningful && order != MemoryOrder::AcqRel) {
    call.elaborator.fail(Code::Type, last.span, "a load can only `acquire`, and a store can only `release`");
  }
  return order == MemoryOrder::Relaxed ? order : meaningful;
}

Builtin atomic(AtomicKind kind, size_t values, bool negates = false) {
  const auto run = [=](const BuiltinCall& call) {
    const Value element = element_of(call, kind);
    std::vector<OpId> operands;
    for (const Argument& argument : std::span(call.arguments).subspan(1, values)) {
      operands.push_back(call.elaborator.convert(argument.value, element.type, argument.span).scalar());
    }
    if (negates) operands[0] = call.ir.primitive(OpKind::Neg, element.type->scalar, operands);
    const ir::AccessInfo info{
        .atomic = kind,
        .order = call.arguments.size() > 1 + values ? order_of(call, kind) : MemoryOrder::Relaxed};
    const OpId old =
        call.elaborator.access(OpKind::Atomic, call.elaborator.settle(element, call.arguments[0].span),
                               std::move(operands), call.span, info);
    return kind == AtomicKind::Store ? Value{} : Value{ValueKind::Scalars, element.type, {old}};
  };
  return {1 + values, 2 + values, run};
}

// Stores a struct's numbers one by one. So it never races, but two stores to one element may leave a mix.
Value store_fields(const BuiltinCall& call) {
  Elaborator& elaborator = call.elaborator;
  const Value element = element_of(call, AtomicKind::Store, true);
  const Value value = elaborator.convert(call.arguments[1].value, element.type, call.arguments[1].span);
  size_t next = 0;
  elaborator.for_each_scalar(elaborator.settle(element, call.arguments[0].span), call.span,
                             [&](const Value& field) {
                               elaborator.access(OpKind::Atomic, field, {value.scalars[next++]}, call.span,
                                                 {.atomic = AtomicKind::Store});
                             });
  return {};
}

}  // namespace

void add_atomics(Builtins& builtins) {
  builtins["atomic_add"] = atomic(AtomicKind::Add, 1);
  builtins["atomic_sub"] = atomic(AtomicKind::Add, 1, true);
  builtins["atomic_min"] = atomic(AtomicKind::Min, 1);
  builtins["atomic_max"] = atomic(AtomicKind::Max, 1);
  builtins["atomic_and"] = atomic(AtomicKind::And, 1);
  builtins["atomic_or"] = atomic(AtomicKind::Or, 1);
  builtins["atomic_xor"] = atomic(AtomicKind::Xor, 1);
  builtins["atomic_exchange"] = atomic(AtomicKind::Exchange, 1);
  builtins["atomic_cas"] = atomic(AtomicKind::Cas, 2);
  builtins["atomic_load"] = atomic(AtomicKind::Load, 0);
  builtins["atomic_store"] = atomic(AtomicKind::Store, 1);
  builtins["atomic_store_fields"] = {2, 2, store_fields};
}

}  // namespace safecuda::frontend

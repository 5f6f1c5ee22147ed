// The built-in atomic accesses.
#include "frontend/builtins/builtins.h"
#include "frontend/values/conversions.h"
#include "frontend/values/places.h"

namespace safecuda::frontend {
namespace {

using ir::AtomicKind;
using ir::MemoryOrder;

// The first argument is an address, of a number or else of any element.
View element_of(Context& cx, const BuiltinCall& call, AtomicKind kind, bool (Type::*suits)() const) {
  const auto& [target, span, code] = call.arguments[0];
  if (!target.is_array() || target.view().rank() != 1 || !(target.type()->*suits)())
    fail(cx, span, "`{}` takes the address of a number in an array", call.name, Fix{"write `&a[i]`"});
  View view = target.view();
  if (view.is_const && kind != AtomicKind::Load) fail(cx, span, "`{}` is const", view.name);
  if (!atomic_applies_to(kind, view.type->scalar))
    fail(cx, call, "`{}` does not apply to `{}`", call.name, view.type);
  if (!view.arrays().empty() && cx.ir[view.storage()].kind == OpKind::Local)
    fail(cx, span, "no other thread sees a local array, so it takes no atomics", Fix{"use a plain access"});
  view.index(cx.ir.at(span), cx.ir.i64(0));
  return view;
}

MemoryOrder order_of(Context& cx, const BuiltinCall& call, AtomicKind kind) {
  const Argument& last = call.arguments.back();
  const Type* order_type = cx.program.prelude->names.at("memory_order").type();
  const bool is_order = last.value.is<RValue>() && last.value.type() == order_type;
  const ir::Wide code = is_order ? cx.ir.integer_of(last.value.scalar()).value_or(-1) : -1;
  if (code < 0 || code > static_cast<int>(MemoryOrder::AcqRel))
    fail(cx, last.span, "the order is a constant: `acquire`, `release` or `acq_rel`");
  const auto order = static_cast<MemoryOrder>(code);
  if (kind != AtomicKind::Load && kind != AtomicKind::Store) return order;
  const MemoryOrder meaningful = kind == AtomicKind::Load ? MemoryOrder::Acquire : MemoryOrder::Release;
  if (order != MemoryOrder::Relaxed && order != meaningful && order != MemoryOrder::AcqRel)
    fail(cx, last.span, "a load can only `acquire`, and a store can only `release`");
  return order == MemoryOrder::Relaxed ? order : meaningful;
}

// `prepare` is applied to the value first.
Builtin atomic(AtomicKind kind, size_t values, std::optional<OpKind> prepare = {}) {
  const auto run = [=](Context& cx, const BuiltinCall& call) {
    View element = element_of(cx, call, kind, &Type::is_number);
    std::vector<OpId> operands;
    for (const Argument& argument : std::span(call.arguments).subspan(1, values))
      operands.push_back(convert(cx, argument.value, element.type, argument.span).scalar());
    if (prepare) operands = {cx.ir.primitive(*prepare, element.type->scalar, operands)};
    ir::AccessInfo info{.atomic = kind};
    if (call.arguments.size() > 1 + values) info.order = order_of(cx, call, kind);
    element.settle(cx, call.arguments[0].span);
    const OpId old = access(cx, OpKind::Atomic, element, std::move(operands), call.span, info);
    return kind == AtomicKind::Store ? Value{} : RValue{element.type, {old}};
  };
  return {1 + values, 2 + values, run};
}

// Stores a struct's numbers one by one. So it never races, but two stores to one element may leave a mix.
Value store_fields(Context& cx, const BuiltinCall& call) {
  const View element = element_of(cx, call, AtomicKind::Store, &Type::is_data);
  const Value value = convert(cx, call.arguments[1].value, element.type, call.arguments[1].span);
  auto next = value.scalars().begin();
  for_each_scalar(cx, settle(cx, element, call.arguments[0].span), call.span, [&](const Value& field) {
    access(cx, OpKind::Atomic, field.view(), {*next++}, call.span, {.atomic = AtomicKind::Store});
  });
  return {};
}

}  // namespace

void add_atomics(Builtins& builtins) {
  builtins["atomic_add"] = atomic(AtomicKind::Add, 1);
  builtins["atomic_sub"] = atomic(AtomicKind::Add, 1, OpKind::Neg);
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

#include "frontend/core/context.h"

#include <algorithm>

namespace safecuda::frontend {

// Until a function says more, nothing is known of the launch.
Context::Context(Program& program) : program(program) {
  ir.within(function.setup, [&] {
    const auto unfixed = [&](const char* name) {
      return ir.add(OpKind::Unknown, ir::Type::I32, {}, ir::Named{name});
    };
    block = {unfixed("blockDim.x"), 1, kMaxBlockSize};
    const Count blocks{unfixed("size(block)"), 1, ir::kMaxBlocks};
    group = grid = &groups.emplace_back(StaticGroup{Unit::Grid, ir.i32(0), blocks});
  });
}

const Type* type_of(Context& cx, ir::Type scalar) { return cx.program.types.of(scalar); }

const Type* type_of(Context& cx, const Value& value) {
  const Types& types = cx.program.types;
  if (value.is_array()) return types.of(Handle::View);
  if (value.is<RValue, Constant, VariableRef, Record, View, Closure, Pipeline>()) return value.type();
  if (value.is<Address>()) return types.of(Handle::Address);
  if (value.is<List>()) return types.of(Handle::List);
  if (value.is<Transposed>()) return types.of(Handle::Transposed);
  if (value.is<Text>()) return types.of(Handle::Text);
  if (value.is<Counter>()) return types.of(Handle::Counter);
  if (value.is<Latch>()) return types.of(Handle::Latch);
  if (value.is<Functions>()) return types.of(Handle::Function);
  return value.is<Nothing, Poison, Uncaptured>() ? types.of(ir::Type::Void) : types.of(Handle::Name);
}

Value number(Context& cx, OpId scalar) { return RValue{type_of(cx, cx.ir[scalar].type), {scalar}}; }

Argument deferred(Context& cx, Span span, const std::function<Value()>& produce) {
  Argument result{{}, span};
  cx.ir.within(result.code, [&] { result.value = produce(); });
  return result;
}

bool is_known_number(Context& cx, const Value& value) {
  return value.is_number() && cx.ir.constant_of(value.scalar());
}

bool is_in_host_function(Context& cx) {
  const Frame* frame = cx.frame;
  while (frame && frame->callee->syntax->role == FunctionRole::Lambda) frame = frame->caller;
  return frame && frame->callee->syntax->role == FunctionRole::Host && !cx.mode.is_constant();
}

bool is_speculable(Context& cx, const Region& code) {
  return std::ranges::all_of(code, [&](OpId id) {
    return cx.ir[id].kind == OpKind::Get || ir::effect_of(cx.ir[id].kind) == ir::Effect::Pure;
  });
}

}  // namespace safecuda::frontend

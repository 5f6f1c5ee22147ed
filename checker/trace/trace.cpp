#include "checker/trace/trace.h"

#include "base/error.h"

namespace safecuda::checker {

Term Trace::value(ir::OpId id) const {
  if (!values.at(id.index)) throw InternalError("a proof needs a value that the tracer did not follow");
  return values[id.index];
}

std::vector<Term> Trace::values_of(ir::Operands ids) const {
  return mapped(ids, [&](ir::OpId id) { return value(id); });
}

std::vector<Term> Trace::iterations(const Context& context) const {
  return mapped(context.loops, [&](LoopId loop) { return loops[loop].iteration; });
}

bool Trace::is_inside(ScopeId inner, ScopeId outer) const {
  while (inner && inner != outer) inner = scopes[inner].parent;
  return inner == outer;
}

SymbolicGroup Trace::within_block(Terms& terms, ScopeId scope) const {
  const SymbolicGroup& group = scopes[scope].group;
  return group.unit == ir::Unit::Thread ? group : SymbolicGroup{ir::Unit::Block, block_id, terms.constant(1)};
}

std::vector<Term> Trace::facts_at(FactId last) const {
  std::vector<Term> claims;
  for (; last; last = facts[last].previous) claims.push_back(facts[last].claim);
  return claims;
}

size_t common_depth(const Point& a, const Point& b) {
  const std::vector<LoopId>& loops = a.context->loops;
  return std::ranges::mismatch(loops, b.context->loops).in1 - loops.begin();
}

ir::OpId backing_storage(const ir::Function& function, ir::OpId storage) {
  return function[storage].kind == ir::OpKind::Slot ? function[function[storage].operand()].operand()
                                                    : storage;
}

ir::OpKind space_of(const ir::Function& function, ir::OpId view) {
  return function[ir::storage_under(function, view)].kind;
}

bool is_tile_operation(const ir::Function& function, const ir::Op& op) {
  return op.kind == ir::OpKind::Box || ir::is_tile_collective(op.kind) ||
         ir::is_of(op.kind, ir::OpClass::TilePart, ir::OpClass::Result) || op.is_tile() ||
         (op.kind == ir::OpKind::Set && function[ir::set_parts(op).variable].is_tile());
}

bool follows_elements(const ir::Op& op) {
  return op.kind != ir::OpKind::Mma && op.kind != ir::OpKind::Box && !ir::is_float(op.type);
}

bool is_zeroed_scratch(const ir::Op& op) {
  return op.kind == ir::OpKind::Scratch && op.info<ir::StorageInfo>().start == ir::Start::Zero;
}

std::vector<ir::ArrayFact> facts_about(const ir::Function& function, ir::OpId array) {
  const auto* buffer = std::get_if<ir::ParamRef>(&function[ir::storage_under(function, array)].attribute);
  std::vector<ir::ArrayFact> facts;
  std::ranges::copy_if(function.plan.facts, std::back_inserter(facts), [&](const ir::ArrayFact& fact) {
    return buffer && fact.parameter == buffer->parameter;
  });
  return facts;
}

bool is_clipped(const ir::Op& op, const ir::MemoryAccess& memory) {
  return ir::is_tile_access(op.kind) || (op.kind == ir::OpKind::Copy && !memory.may_write());
}

}  // namespace safecuda::checker

#include "frontend/variables/latches.h"

#include <set>

#include "frontend/names/type_names.h"
#include "frontend/values/conversions.h"
#include "frontend/values/exact.h"
#include "frontend/variables/memory.h"

namespace safecuda::frontend {
namespace {

// An extent stands in the body, where it may name the kernel's variables and the size of its grid. The
// launcher needs it in the setup.
class LaunchValue {
 public:
  LaunchValue(Context& cx, const Expr& extent) : cx_(cx), span_(extent.span) {
    value_ = exactly(cx, extent, ir::Type::I64).first;
    for (const ir::Op& op : cx.function.ops) {
      if (op.kind == OpKind::Set) assigned_.insert(ir::set_parts(op).variable);
      if (op.kind == OpKind::Asm) assigned_.insert(op.operands.begin(), op.operands.end());
    }
    collect();
  }

  OpId in_body() const { return value_; }
  bool needs_chosen_grid() const { return counts_blocks_ && cx_.launcher_picks_grid; }

  OpId in_setup() {
    std::map<OpId, OpId> copies;
    cx_.ir.within(cx_.function.setup, [&] {
      for (const OpId id : sources_) copies[id] = copy(id, copies);
    });
    return copies.at(value_);
  }

 private:
  void collect() {
    for (std::vector<OpId> open{value_}; !open.empty();) {
      const OpId id = open.back();
      open.pop_back();
      if (!sources_.insert(id).second) continue;
      const ir::Op& op = cx_.ir[id];
      const bool is_of_grid = op.kind == OpKind::GridDim || op.kind == OpKind::BlockCount;
      const bool is_known = is_of_grid || ir::is_of(op.kind, ir::OpClass::Input) ||
                            ir::is_primitive(op.kind) || op.kind == OpKind::Get ||
                            (op.kind == OpKind::Var && !assigned_.contains(id));
      if (!is_known || ir::is_float(op.type)) {
        fail(cx_, span_, "the launcher makes room for a latch, and cannot compute `{}`", span_,
             Fix{"write it with integer arithmetic on the kernel's parameters and the size of its grid"});
      }
      counts_blocks_ |= is_of_grid;
      open.insert(open.end(), op.operands.begin(), op.operands.end());
    }
  }

  OpId copy(OpId id, const std::map<OpId, OpId>& copies) {
    ir::Op op = cx_.ir[id];
    ir::Builder& ir = cx_.ir.at(op.span);
    if (ir::is_of(op.kind, ir::OpClass::Input)) return id;
    for (OpId& operand : op.operands) operand = copies.at(operand);
    if (ir::is_primitive(op.kind)) return ir.primitive(op.kind, op.type, op.operands, op.attribute);
    if (ir::is_of(op.kind, ir::OpClass::Variable)) return op.operand();
    OpId blocks = ir.i64(1);
    for (size_t axis = 0; const ir::Expression& extent : cx_.function.plan.grid) {
      if (op.kind == OpKind::BlockCount || axis++ == static_cast<size_t>(op.info<ir::Axis>()))
        blocks = ir.binary(OpKind::Mul, blocks, extent.value);
    }
    return ir.convert(blocks, ir::Type::I32);
  }

  Context& cx_;
  Span span_;
  OpId value_;
  std::set<OpId> assigned_;
  std::set<OpId> sources_;  // Each comes after its operands.
  bool counts_blocks_ = false;
};

OpId latch_extent(Context& cx, const Variable& latch, const Expr& extent) {
  LaunchValue value(cx, extent);
  if (cx.ir.integer_of(value.in_body()).value_or(0) < 0)
    fail(cx, extent.span, "an extent cannot be negative");
  if (value.needs_chosen_grid()) {
    // Only the rows take memory.
    if (&extent == latch.type.extents.back()) return value.in_body();
    fail(cx, extent.span, "the rows of a latch cannot depend on a grid that the launcher picks",
         Fix{"state the grid with `block == ...`, or give the latch a constant number of rows"});
  }
  const OpId result = value.in_setup();
  cx.ir.within(cx.function.setup, [&] {
    require(cx, OpKind::Admit, cx.ir.at(extent.span).binary(OpKind::Le, cx.ir.i64(0), result),
            {Code::Contract, {words(cx, "the extent `{}` of `{}` is negative", extent.span, latch.name)}});
  });
  return result;
}

}  // namespace

bool is_latch(Context& cx, const TypeSyntax& type) {
  return type.kind == TypeSyntax::Kind::Named && base_type(cx, type) == cx.program.types.of(Handle::Latch);
}

Value declare_latch(Context& cx, const Variable& variable) {
  const TypeSyntax& type = variable.type;
  if (!is_at_top_of_kernel(cx) || variable.is_shared) {
    fail(cx, Code::Level, variable.span,
         "a `latch` is empty at each launch, so it stands at the top of a kernel",
         Fix{variable.is_shared
                 ? "leave out `SHARED`, and give each block a row of its own"
                 : "declare it there, with a row for each use, and pass it to any function that needs it"});
  }
  if (type.extents.empty() || std::ranges::count(type.extents, nullptr) > 0 || type.is_pointer ||
      type.is_reference || type.is_const || type.level || variable.initializer || !variable.strides.empty()) {
    fail(cx, variable.span,
         "a latch is declared with its extents, and with no `const`, level or initial value",
         Fix{"write `latch {0}[seats];` or `latch {0}[rows][seats];`", variable.name});
  }
  Latch latch{.name = std::string(variable.name)};
  for (const Expr* extent : type.extents) latch.extents.push_back(latch_extent(cx, variable, *extent));
  cx.ir.within(cx.function.setup, [&] {
    latch.rows = cx.ir.at(variable.span)
                     .add(OpKind::Latch, ir::Type::Void, {latch.extents.begin(), latch.extents.end() - 1},
                          ir::Named{latch.name});
  });
  cx.function.plan.state_bytes = std::max(cx.function.plan.state_bytes, ir::kGridBarrierBytes);
  return latch;
}

Value index_latch(Context& cx, Latch latch, const Expr& index, Span span) {
  if (latch.rank() == 0)
    fail(cx, span, "`{}` has {} dimension{}, and this is one index more", latch.name, latch.extents.size(),
         latch.extents.size() == 1 ? "" : "s");
  latch.indices.push_back({index_of(cx, index), index.span});
  return latch;
}

Value bind_latch(Context& cx, const Variable& parameter, const Argument* argument) {
  const std::vector<const Expr*>& extents = parameter.type.extents;
  if (parameter.type.is_pointer)
    fail(cx, parameter.span, "there are no pointers to latches", Fix{"write `latch {}`", parameter.name});
  if (!argument) throw SizeMakesTemplate{};
  const auto* latch = argument->value.get_if<Latch>();
  if (!latch)
    fail(cx, argument->span, "`{}` is {}, and `{}` is a latch", argument->span, argument->value,
         parameter.name);
  if (!extents.empty() && extents.size() != latch->rank()) {
    fail(cx, argument->span, "`{}` has {} dimensions, and `{}` has {}", argument->span, latch->rank(),
         parameter.name, extents.size());
  }
  // A row fills when all its seats are taken, so a part of one will not do.
  for (size_t d = 0; d < extents.size(); d++) {
    if (!extents[d]) continue;
    const Tested stated = exactly_tested(cx, *extents[d], ir::Type::I64);
    const OpId actual = latch->extents[latch->indices.size() + d];
    const OpId is_same = cx.ir.at(argument->span).binary(OpKind::Eq, stated.value, actual);
    require(cx, OpKind::Require, cx.ir.both(stated.is_exact, is_same),
            {Code::Contract,
             {words(cx, "the parameter `{}` has the extent ", parameter.name), ", where its latch has ", ""},
             fmt::format("give it the latch's own extents, or none: `latch {}`", parameter.name)},
            {stated.value, actual});
  }
  return *latch;
}

}  // namespace safecuda::frontend

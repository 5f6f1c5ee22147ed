#include "codegen/passes/rewrite.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace safecuda::codegen {
namespace {

void rewrite_region(Function& kernel, Region& region, const ThreadGroup& group, const Rewrite& rewrite,
                    Replacements& replacements) {
  Builder builder(kernel, region);
  for (const OpId id : std::exchange(region, {})) {
    replace_operands(kernel[id], replacements);
    builder.at(kernel[id].span);
    if (const OpId value = rewrite(builder, id, group); value != id) {
      if (value) replacements.emplace(id, value);
      continue;
    }
    region.push_back(id);
    for (Region& inner : kernel[id].regions)
      rewrite_region(kernel, inner, group_inside(kernel, id, group), rewrite, replacements);
  }
}

}  // namespace

void rewrite_ops(Function& kernel, const Rewrite& rewrite) {
  Replacements replacements;
  kernel.ops_before_rewrite = kernel.ops.size();
  rewrite_region(kernel, kernel.body, block_of(kernel), rewrite, replacements);
  kernel.ops_before_rewrite.reset();
}

void erase_unused(Function& kernel, const OpTest& may_go) {
  std::vector<OpId> order;
  walk(kernel, kernel.body, [&](OpId id) { order.push_back(id); });

  // Every use follows its definition, so one backward sweep finds all that is needed.
  std::vector<bool> needed(kernel.ops.size());
  for (const OpId id : std::views::reverse(order)) {
    if (!needed[id.index] && may_go(id)) continue;
    needed[id.index] = true;
    for (const OpId operand : kernel[id].operands) needed[operand.index] = true;
  }
  erase_ops(kernel, kernel.body, [&](OpId id) { return !needed[id.index]; });
}

void insert_at(Function& kernel, Region& region, size_t position, Span span, const Insertion& write) {
  Region made;
  Builder builder(kernel, made, span);
  write(builder);
  region.insert(region.begin() + static_cast<std::ptrdiff_t>(position), made.begin(), made.end());
}

void insert_before_each(Function& kernel, Region& region, const OpTest& test, const Insertion& write) {
  const auto before = [&](Builder& builder, OpId id) {
    if (test(id)) write(builder);
  };
  surround_ops(kernel, region, before);
}

void insert_before_each(Function& kernel, Region& region, Operands ops, const Insertion& write) {
  insert_before_each(kernel, region, [&](OpId id) { return std::ranges::count(ops, id) != 0; }, write);
}

void add_predicated(Builder& b, OpId condition, const Region& code) {
  const auto is_straight = [&](OpId id) {
    const OpKind kind = b[id].kind;
    return kind == OpKind::Const || kind == OpKind::Check || kind == OpKind::Var || variable_of(b[id]) ||
           is_primitive(kind) || is_access(kind);
  };
  if (!std::ranges::all_of(code, is_straight)) return b.branch(condition, [&] { b.append(code); });
  for (const OpId id : code) {
    Op& op = b[id];
    b.at(op.span);
    // The checker's facts held only under the condition.
    op.exact = false;
    op.range.reset();
    if (is_access(op.kind)) guard_of(op) = b.both(guard_of(op), condition);
    if (op.kind == OpKind::Check)
      op.operands.front() = b.either(obligation_parts(op).condition, b.negation(condition));
    if (op.kind == OpKind::Set)
      op.operands.back() = b.select(condition, set_parts(op).value, b.get(variable_of(op)));
    b.append({id});
  }
}

// A collective must stay in one place, and a local array in memory would take its bytes twice.
bool can_copy_loop(const Function& kernel, OpId loop) {
  constexpr int kMaxCopiedOps = 400;
  int count = 0;
  return !contains(kernel, kernel[loop].body(), [&](OpId id) {
    const Op& op = kernel[id];
    const auto* invoke = std::get_if<InvokeInfo>(&op.attribute);
    const bool is_alone =
        invoke != nullptr && invoke->unit == Unit::Thread && invoke->size == 1 && invoke->team == 0;
    return ++count > kMaxCopiedOps || (effect_of(op.kind) == Effect::Collective && !is_alone) ||
           op.kind == OpKind::Asm ||
           (op.kind == OpKind::Local && op.info<StorageInfo>().bytes > kMaxBytesInRegisters);
  });
}

size_t position_of(const Region& region, OpId op) { return std::ranges::find(region, op) - region.begin(); }

}  // namespace safecuda::codegen

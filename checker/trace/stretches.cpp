#include "checker/trace/stretches.h"

#include <algorithm>

namespace safecuda::checker {

Stretches::Stretches(const ir::Function& function) {
  const auto is_latch = [&](ir::OpId id) { return function[id].kind == ir::OpKind::Latch; };
  if (std::ranges::any_of(function.setup, is_latch)) number(function, function.body, function.plan.threads);
}

// Gives whether the region, which so many threads of a block run as a group, holds an arrival.
bool Stretches::number(const ir::Function& function, const ir::Region& region, int threads) {
  bool holds_one = false;
  for (const ir::OpId id : region) {
    const ir::Op& op = function[id];
    const auto* invoke = std::get_if<ir::InvokeInfo>(&op.attribute);
    bool arrives = op.kind == ir::OpKind::Arrive;
    const bool cuts = arrives || ir::is_loop(op.kind);
    divide_blocks_ |= arrives && threads < function.plan.threads;
    const int own = numbers_[id] = cuts ? ++current_ : current_;
    for (const ir::Region& inner : op.regions)
      arrives |= number(function, inner, invoke && invoke->unit == ir::Unit::Thread ? invoke->size : threads);
    if (ir::is_loop(op.kind)) current_++;
    if (cuts && arrives) {
      first_ = std::min(first_, own);
      end_ = current_;
    }
    holds_one |= arrives;
  }
  return holds_one;
}

std::optional<int> Stretches::between_arrivals(ir::OpId id) const {
  const auto found = numbers_.find(id);
  if (found == numbers_.end() || found->second < first_ || found->second >= end_) return std::nullopt;
  return found->second;
}

}  // namespace safecuda::checker

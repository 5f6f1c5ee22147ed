#include "tests/soundness/lag.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "ir/build/builder.h"

namespace safecuda::soundness {
namespace {

using ir::OpId;
using ir::OpKind;

class Lag {
 public:
  explicit Lag(ir::Function& kernel) : kernel_(kernel) {}

  bool apply() {
    rewrite(kernel_.body);
    return !keeps_.empty() && !is_left_;
  }

 private:
  // Gives the rings of which the current group may still keep a slot after the region.
  std::set<OpId> rewrite(ir::Region& region) {
    const size_t outer = around_.size();
    std::set<OpId> kept;
    const ir::Region old = std::exchange(region, {});
    ir::Builder builder(kernel_, region);
    for (const OpId id : old) {
      region.push_back(id);
      ir::Op& op = kernel_[id];
      if (op.kind == OpKind::Exit) note_jump(op);
      around_.push_back(id);
      for (ir::Region& inner : op.regions) {
        std::set<OpId> inside = rewrite(inner);
        if (op.kind != OpKind::Invoke) kept.merge(inside);
        ir::Builder at_end(kernel_, inner);
        for (const OpId ring : op.kind == OpKind::Invoke ? inside : std::set<OpId>{})
          release(at_end, ring, false);
      }
      if (op.kind != OpKind::Pipeline) around_.pop_back();
      if (op.kind == OpKind::Pipeline && op.info<ir::PipelineInfo>().may_lag)
        keeps_[id] =
            builder.add(OpKind::Var, ir::Type::Bool, {builder.boolean(false)}, ir::Named{"keeps a slot"});
      if (op.kind == OpKind::Consume && keeps_.contains(op.operands[0])) {
        op.info<ir::ConsumeInfo>().keeps_slot = true;
        release(builder, op.operands[0], true);
        kept.insert(op.operands[0]);
      }
    }
    for (const OpId ring : std::span(around_).subspan(outer)) {
      if (kept.erase(ring) > 0) release(builder, ring, false);
    }
    around_.resize(outer);
    return kept;
  }

  void release(ir::Builder& builder, OpId ring, bool keeps_another) {
    const OpId keeps = keeps_.at(ring);
    const OpId test =
        builder.add(OpKind::If, ir::Type::Void, {builder.add(OpKind::Get, ir::Type::Bool, {keeps})});
    builder.within(test, 0, [&] { builder.add(OpKind::Release, ir::Type::Void, {ring}); });
    builder.add(OpKind::Set, ir::Type::Void, {keeps, builder.boolean(keeps_another)});
  }

  void note_jump(const ir::Op& jump) {
    is_left_ |= std::any_of(
        std::ranges::find(around_, jump.info<ir::ExitInfo>().target), around_.end(),
        [&](OpId id) { return kernel_[id].kind == OpKind::Invoke || kernel_[id].kind == OpKind::Pipeline; });
  }

  ir::Function& kernel_;
  std::vector<OpId> around_;  // The operations that hold the current one, and the live rings.
  std::map<OpId, OpId> keeps_;
  bool is_left_ = false;
};

}  // namespace

std::optional<ir::Function> with_lag(const ir::Function& checked) {
  ir::Function kernel = checked;
  return Lag(kernel).apply() ? std::optional(std::move(kernel)) : std::nullopt;
}

}  // namespace safecuda::soundness

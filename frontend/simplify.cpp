#include "frontend/simplify.h"

#include <algorithm>

#include "frontend/emitter.h"
#include "frontend/floats/floats.h"

namespace safecuda::frontend {
namespace {

// Copies what is needed of a function into a new one.
class Simplifier {
 public:
  explicit Simplifier(const ir::Function& old) : old_(old), facts_(old.ops.size()) {}

  ir::Function run() {
    ir::Function& fresh = out_.function();
    fresh.kind = old_.kind;
    fresh.name = old_.name;
    fresh.span = old_.span;
    fresh.is_private = old_.is_private;
    fresh.plan = old_.plan;
    fresh.shared_budget = old_.shared_budget;
    fresh.block_size = old_.block_size;

    for_each_plan_value([&](OpId& value) { waiting_.push_back(value); });
    survey(old_.setup, {});
    survey(old_.body, {});
    mark_needed();

    out_.within(fresh.setup, [&] { copy(old_.setup); });
    copy(old_.body);
    for_each_plan_value([&](OpId& value) { value = copy_of(value); });
    return out_.finish();
  }

 private:
  struct Facts {
    bool is_needed = false;
    bool is_assigned = false;
    bool is_left = false;        // An Exit names it.
    std::vector<OpId> writes{};  // Needed only if this variable or local array is.
    OpId copy;
  };

  Facts& facts(OpId id) { return facts_[id.index]; }

  void for_each_plan_value(const std::function<void(OpId&)>& visit) {
    ir::Function& fresh = out_.function();
    visit(fresh.block_size);
    for (ir::Expression& extent : fresh.plan.grid) visit(extent.value);
    for (ir::Parameter& parameter : fresh.plan.parameters) {
      for (ir::Expression& extent : parameter.extents) visit(extent.value);
      for (ir::Expression& stride : parameter.strides) visit(stride.value);
    }
  }

  // An Exit that goes where the end of its region would.
  bool is_idle_exit(const Region& region, size_t index, OpId owner) const {
    const ir::Op& op = old_[region[index]];
    return op.kind == OpKind::Exit && op.info<ir::ExitInfo>().target == owner &&
           !ir::is_loop(old_[owner].kind) &&
           std::all_of(region.begin() + static_cast<ptrdiff_t>(index) + 1, region.end(),
                       [&](OpId id) { return old_[id].kind == OpKind::Gap; });
  }

  bool is_local_array(const ir::Op& op) const {
    return op.kind == OpKind::Array && old_[op.operands[0]].kind == OpKind::Local;
  }

  void survey(const Region& region, OpId owner) {
    for (size_t i = 0; i < region.size(); i++) {
      const OpId id = region[i];
      const ir::Op& op = old_[id];
      if (is_idle_exit(region, i, owner)) continue;
      if (op.kind == OpKind::Exit) facts(op.info<ir::ExitInfo>().target).is_left = true;
      const int assigned = op.kind == OpKind::Set   ? 1
                           : op.kind == OpKind::Asm ? op.info<ir::AsmInfo>().outputs
                                                    : 0;
      for (int output = 0; output < assigned; output++) facts(op.operands[output]).is_assigned = true;

      const bool is_pure = ir::effect_of(op.kind) == ir::Effect::Pure && op.kind != OpKind::Param;
      if (op.kind == OpKind::Set || (op.kind == OpKind::Store && is_local_array(old_[op.operands[0]]))) {
        facts(op.operands[0]).writes.push_back(id);
      } else if (!is_pure && op.kind != OpKind::Var && op.kind != OpKind::Get && op.kind != OpKind::Local &&
                 !is_local_array(op)) {
        waiting_.push_back(id);
      }
      for (const Region& inner : op.regions) survey(inner, id);
    }
  }

  void mark_needed() {
    while (!waiting_.empty()) {
      const OpId id = waiting_.back();
      waiting_.pop_back();
      if (std::exchange(facts(id).is_needed, true)) continue;
      waiting_.insert(waiting_.end(), old_[id].operands.begin(), old_[id].operands.end());
      waiting_.insert(waiting_.end(), facts(id).writes.begin(), facts(id).writes.end());
    }
  }

  OpId copy_of(OpId id) {
    const std::optional<ir::Scalar> constant = ir::constant_of(old_, id);
    return constant ? out_.constant(*constant) : facts(id).copy;
  }

  // These say whether control can go on past what they copy.
  bool copy(const Region& region) {
    return std::ranges::all_of(region, [&](OpId id) {
      return !facts(id).is_needed || old_[id].kind == OpKind::Const || copy_op(id);
    });
  }

  bool copy_in_place(const Region& region) {
    if (std::ranges::none_of(region, [&](OpId id) {
          return old_[id].kind == OpKind::Shared || old_[id].kind == OpKind::Scratch;
        })) {
      return copy(region);
    }
    out_.within(out_.add(OpKind::Block), [&] { copy(region); });
    return true;
  }

  // An obligation that holds whatever happens.
  bool is_settled(const ir::Op& op, const std::vector<OpId>& operands) const {
    if (op.kind == OpKind::Uniform) return operands.size() == 2 && out_.constant_of(operands[0]);
    const bool has_condition =
        op.kind == OpKind::Check || op.kind == OpKind::Require || op.kind == OpKind::Admit;
    return has_condition && out_.integer_of(operands[0]) == 1;
  }

  bool copy_op(OpId id) {
    const ir::Op& op = old_[id];
    std::vector<OpId> operands;
    operands.reserve(op.operands.size());
    for (const OpId operand : op.operands) operands.push_back(copy_of(operand));
    out_.at(op.span);
    OpId& result = facts(id).copy;
    if (op.kind == OpKind::Exit) {
      out_.exit(facts(op.info<ir::ExitInfo>().target).copy);
      return false;
    }
    if (op.kind == OpKind::Block && !facts(id).is_left) return copy_in_place(op.regions[0]);
    if (op.kind == OpKind::If && out_.constant_of(operands[0])) {
      return copy_in_place(op.regions[out_.integer_of(operands[0]) == 1 ? 0 : 1]);
    }
    if (op.kind == OpKind::Gap) {
      out_.gap();
    } else if (ir::is_primitive(op.kind)) {
      result = out_.unless_it_wraps(op.kind, op.type, std::move(operands), op.attribute);
    } else if ((op.kind == OpKind::Var && !facts(id).is_assigned) ||
               (op.kind == OpKind::Get && !facts(op.operands[0]).is_assigned) || is_settled(op, operands)) {
      result = operands[0];
    } else {
      result = out_.shaped(op.kind, op.type, op.shape, std::move(operands), op.attribute);
      for (size_t i = 0; i < op.regions.size(); i++) {
        out_.within(out_[result].regions[i], [&] { copy(op.regions[i]); });
      }
    }
    return true;
  }

  const ir::Function& old_;
  std::vector<Facts> facts_;
  std::vector<OpId> waiting_;
  Emitter out_;
};

}  // namespace

ir::Function simplify(ir::Function function) {
  function = Simplifier(function).run();
  fuse_products(function);
  settle_nans(function);
  // What the first round folded away may have been the last use or assignment of something else.
  return Simplifier(function).run();
}

}  // namespace safecuda::frontend

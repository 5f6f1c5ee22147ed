// Tidies what a front end leaves, so that the checker and the devices see a small function.
#include <algorithm>

#include "frontend/passes/pass.h"

namespace safecuda::frontend {
namespace {

// Takes a function's code out, and copies what is needed of it back.
class Simplifier {
 public:
  explicit Simplifier(ir::Function& function) : fresh_(function), facts_(function.ops.size()) {}

  void run() {
    std::swap(old_.ops, fresh_.ops);
    std::swap(old_.setup, fresh_.setup);
    std::swap(old_.body, fresh_.body);

    for_each_plan_value([&](OpId& value) { waiting_.push_back(value); });
    survey(old_.setup, {});
    survey(old_.body, {});
    mark_needed();

    out_.within(fresh_.setup, [&] { copy(old_.setup); });
    copy(old_.body);
    for_each_plan_value([&](OpId& value) { value = copy_of(value); });
    fresh_.setup.insert(fresh_.setup.begin(), pool_.constants.begin(), pool_.constants.end());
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
    visit(fresh_.block_size);
    for (ir::Expression& extent : fresh_.plan.grid) visit(extent.value);
    for (ir::ArrayFact& fact : fresh_.plan.facts) {
      for (ir::Expression& bound : fact.bounds) visit(bound.value);
    }
    for (ir::Parameter& parameter : fresh_.plan.parameters) {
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
    return op.kind == OpKind::Array && old_[ir::array_parts(op).storage].kind == OpKind::Local;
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
      if (op.kind == OpKind::Set) {
        facts(ir::set_parts(op).variable).writes.push_back(id);
      } else if (op.kind == OpKind::Store && is_local_array(old_[ir::access_parts(old_, op).array])) {
        facts(ir::access_parts(old_, op).array).writes.push_back(id);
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
  bool is_settled(const ir::Op& op) const {
    if (op.kind != OpKind::Uniform)
      return is_of(op.kind, ir::OpClass::Obligation) &&
             out_.integer_of(ir::obligation_parts(op).condition) == 1;
    return !ir::uniform_parts(op).variable && out_.constant_of(ir::uniform_parts(op).value);
  }

  bool copy_op(OpId id) {
    const ir::Op& old = old_[id];
    ir::Op op{old.kind, old.type, old.span, old.operands, old.attribute};
    for (OpId& operand : op.operands) operand = copy_of(operand);
    out_.at(op.span);
    OpId& result = facts(id).copy;
    if (op.kind == OpKind::Exit) {
      out_.exit(facts(op.info<ir::ExitInfo>().target).copy);
      return false;
    }
    if (op.kind == OpKind::Block && !facts(id).is_left) return copy_in_place(old.body());
    if (op.kind == OpKind::If && out_.constant_of(op.operand()))
      return copy_in_place(old.regions[out_.integer_of(op.operand()) == 1 ? 0 : 1]);
    if (op.kind == OpKind::Gap) {
      add_gap(out_);
    } else if (ir::is_primitive(op.kind)) {
      result = fold_unless_it_wraps(out_, op.kind, op.type, std::move(op.operands), std::move(op.attribute));
    } else if ((op.kind == OpKind::Var && !facts(id).is_assigned) ||
               (op.kind == OpKind::Get && !facts(old.operand()).is_assigned) || is_settled(op)) {
      result = op.operand();
    } else {
      result = out_.shaped(op.kind, op.type, old.shape, std::move(op.operands), std::move(op.attribute));
      for (size_t i = 0; i < old.regions.size(); i++) out_.within(result, i, [&] { copy(old.regions[i]); });
    }
    return true;
  }

  ir::Function& fresh_;
  ir::Function old_;
  std::vector<Facts> facts_;
  std::vector<OpId> waiting_;
  ir::ConstantPool pool_;
  ir::Builder out_{fresh_, fresh_.body, {}, &pool_};
};

}  // namespace

void simplify(PassRun& run) { Simplifier(run.function).run(); }

}  // namespace safecuda::frontend

#include "frontend/interpreter.h"

#include <array>
#include <set>
#include <unordered_map>

#include "ir/evaluate/interpreter.h"
#include "ir/primitive.h"

namespace safecuda::frontend {
namespace {

using ir::Bits;
using Outcome = Interpretation::Outcome;

// Throws an Interpretation that failed.
class ConstantRun : public ir::Interpreter {
 public:
  ConstantRun(const ir::Function& function, Approximations approximations, int64_t& steps_left)
      : Interpreter(function), approximations_(approximations), steps_left_(steps_left) {}

 private:
  [[noreturn]] void stop_at(OpId id) const {
    throw Interpretation{Outcome::NotConstant, {}, {function_[id].span, "this is known only at run time"}};
  }

  void define(OpId id, Bits bits) override { values_[id] = bits; }

  Bits value(OpId id) override {
    if (function_[id].kind == OpKind::Const) return function_[id].info<Bits>();
    if (!values_.contains(id)) compute_earlier(id);
    return values_.at(id);
  }

  // A `const` from before the code may be made of constants and still not be one, as `exp(1.0f)` is.
  void compute_earlier(OpId wanted) {
    std::set<OpId> earlier;
    for (std::vector<OpId> pending = {wanted}; !pending.empty();) {
      const OpId id = pending.back();
      pending.pop_back();
      if (function_[id].kind == OpKind::Const || values_.contains(id) || !earlier.insert(id).second) continue;
      if (!ir::is_primitive(function_[id].kind)) stop_at(wanted);
      pending.insert(pending.end(), function_[id].operands.begin(), function_[id].operands.end());
    }
    for (const OpId id : earlier) step(id);
  }

  void spend(const ir::Op& op, int64_t steps) {
    steps_left_ -= steps;
    if (steps_left_ < 0)
      throw Interpretation{Outcome::OutOfSteps, {}, {op.span, "it was still running here"}};
  }

  void before_trip(OpId loop) override { spend(function_[loop], 1); }

  void before_step(OpId id) override {
    const ir::Op& op = function_[id];
    spend(op, 1);
    const bool is_left = op.kind == OpKind::Math && !ir::is_reproducible(op.info<ir::MathFunction>()) &&
                         approximations_ == Approximations::LeaveToDevice;
    if (is_left || op.kind == OpKind::Invoke ||
        (op.kind == OpKind::Call && !op.info<ir::CallInfo>().has_body) ||
        (op.kind == OpKind::Set && !values_.contains(ir::set_parts(op).variable)))
      stop_at(id);
  }

  void perform(OpId id) override {
    const ir::Op& op = function_[id];
    if (op.kind == OpKind::Array) {
      arrays_[id].clear();
    } else if (op.kind == OpKind::Load || op.kind == OpKind::Store) {
      access(id, op);
    } else if (op.kind == OpKind::Check || op.kind == OpKind::Require) {
      values_[id] = value(ir::obligation_parts(op).condition);
      if (values_[id] == 0) throw Interpretation{Outcome::FailedCheck, {}, {op.span, message_of(op)}};
    } else if (op.kind != OpKind::Local && ir::effect_of(op.kind) != ir::Effect::Marker) {
      stop_at(id);
    }
  }

  void access(OpId id, const ir::Op& op) {
    // An element costs about as much time and memory as this many other steps.
    constexpr int kStepsPerAccess = 8;
    spend(op, kStepsPerAccess);
    const ir::AccessParts parts = ir::access_parts(function_, op);
    const bool is_table = !ir::table_of(function_, parts.array).empty();
    if (!is_table && !arrays_.contains(parts.array)) stop_at(id);
    std::vector<Bits> coordinates;
    for (const OpId coordinate : parts.coordinates) coordinates.push_back(value(coordinate));
    if (is_table) {
      const std::optional<ir::Scalar> element = ir::table_element(function_, parts.array, coordinates);
      if (!element) stop_at(id);
      values_[id] = element->bits;
      return;
    }
    Bits& element = arrays_.at(parts.array)[coordinates];
    if (op.kind == OpKind::Store) {
      element = value(parts.values[0]);
    } else {
      values_[id] = element;
    }
  }

  Approximations approximations_;
  int64_t& steps_left_;
  std::unordered_map<OpId, Bits> values_;
  std::map<OpId, std::map<std::vector<Bits>, Bits>> arrays_;  // What is not listed is zero.
};

}  // namespace

Interpretation interpret(const Emitter& emitter, const Region& code, std::span<const OpId> results,
                         Approximations approximations, int64_t& steps_left) {
  try {
    ConstantRun interpreter(emitter.function(), approximations, steps_left);
    interpreter.run(code);
    Interpretation done;
    for (const OpId result : results) done.values.push_back(interpreter.scalar(result));
    return done;
  } catch (const Interpretation& failed) {
    return failed;
  }
}

}  // namespace safecuda::frontend

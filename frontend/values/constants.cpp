#include "frontend/values/constants.h"

#include <unordered_map>

#include "frontend/values/conversions.h"
#include "frontend/values/places.h"
#include "frontend/values/storage.h"
#include "ir/evaluate/interpreter.h"

namespace safecuda::frontend {
namespace {

// Thrown where the code is no constant.
struct Stop {
  enum class Reason : uint8_t { NotConstant, FailedCheck, OutOfSteps };

  Reason reason;
  Note cause{};
};

// What becomes of a function such as `exp`, whose last bits differ between the host and a device.
enum class Approximations : uint8_t { Compute, LeaveToDevice };

using ir::Bits;

// Runs the code as a device would. Each operation takes one of `steps_left`.
class ConstantRun : public ir::Interpreter {
 public:
  ConstantRun(const ir::Function& function, Approximations approximations, int64_t& steps_left)
      : Interpreter(function), approximations_(approximations), steps_left_(steps_left) {}

  std::vector<ir::Scalar> results_of(const Region& code, std::span<const OpId> results) {
    run(code);
    return mapped(results, [&](OpId result) { return scalar(result); });
  }

 private:
  [[noreturn]] void stop_at(OpId id) const {
    throw Stop{Stop::Reason::NotConstant, {function_[id].span, "this is known only at run time"}};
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

  void spend(int64_t steps) {
    steps_left_ -= steps;
    if (steps_left_ < 0) throw Stop{Stop::Reason::OutOfSteps};
  }

  void before_trip(OpId /*loop*/) override { spend(1); }

  void before_step(OpId id) override {
    const ir::Op& op = function_[id];
    spend(1);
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
      if (values_[id] == 0) throw Stop{Stop::Reason::FailedCheck, {op.span, message_of(op)}};
    } else if (op.kind != OpKind::Local && ir::effect_of(op.kind) != ir::Effect::Marker) {
      stop_at(id);
    }
  }

  void access(OpId id, const ir::Op& op) {
    // An element costs about as much time and memory as this many other steps.
    constexpr int kStepsPerAccess = 8;
    spend(kStepsPerAccess);
    const ir::AccessParts parts = ir::access_parts(function_, op);
    const bool is_table = !ir::table_of(function_, parts.array).empty();
    if (!is_table && !arrays_.contains(parts.array)) stop_at(id);
    const auto coordinates = mapped(parts.coordinates, [&](OpId coordinate) { return value(coordinate); });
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

Constant evaluate_constant(Context& cx, Span span, const std::function<Value()>& produce) {
  const auto [value, place, code] = deferred(cx, span, [&] {
    const Override mode(cx.mode, cx.mode.apart(AtCompileTime{}));
    return produce();
  });
  if (!value.is<RValue>()) fail(cx, span, "{} cannot be a constant", value);
  try {
    ConstantRun run(cx.function, Approximations::Compute, cx.program.constant_steps_left);
    return {value.type(), run.results_of(code, value.scalars())};
  } catch (const Stop& stop) {
    const auto& [reason, cause] = stop;
    if (reason == Stop::Reason::OutOfSteps)
      exceed(cx, span, "evaluating constants takes over {} steps", kMaxConstantSteps);
    if (reason == Stop::Reason::FailedCheck)
      fail(cx, Code::Bounds, span, "in this constant, {}", cause.message, Note{cause.span, "here"});
    if (cx.uses_unfixed_size && cx.function.kind == ir::FunctionKind::Definition) throw SizeMakesTemplate{};
    fail(cx, span, "`{}` is not a constant", span, Fix{"use a `constexpr` variable or a template parameter"},
         cause.span.file && cause.span != span ? cause : Note{});
  }
}

Constant evaluate_constant(Context& cx, const Expr& expr, const Type* type) {
  return evaluate_constant(cx, expr.span, [&] {
    return type ? convert(cx, rvalue(cx, expr), type, expr.span) : rvalue(cx, expr);
  });
}

int64_t evaluate_integer(Context& cx, const Expr& expr, std::string_view what, int64_t least, int64_t most) {
  if (is_comma(expr)) fail(cx, expr.span, "{} is one number", what, Fix{"write their product"});
  const Constant found = evaluate_constant(
      cx, expr.span, [&] { return number(cx, to_integer(cx, operand_of(cx, expr), what)); });
  const ir::Wide value = ir::integer_value(found.scalar());
  if (value < least) fail(cx, expr.span, "{} must be at least {}, and is {}", what, least, value);
  if (value > most) fail(cx, expr.span, "{} must be at most {}, and is {}", what, most, value);
  return static_cast<int64_t>(value);
}

bool evaluate_truth(Context& cx, const Expr& expr) {
  return evaluate_constant(cx, expr, type_of(cx, ir::Type::Bool)).scalar().bits != 0;
}

std::optional<Value> try_to_fold(Context& cx, const std::function<Value()>& produce) {
  constexpr int64_t kMostSteps = 100'000;
  Value value;
  Region code;
  const Override mode(cx.mode, {.evaluation = AtCompileTime{}});
  const Override no_error(cx.last_muted_error, {});
  const bool elaborated = attempt_muted(cx, [&] { cx.ir.within(code, [&] { value = produce(); }); });
  if (!elaborated || !cx.last_muted_error.empty() || !value.is<RValue>()) return std::nullopt;
  const int64_t allowed = std::min(kMostSteps, cx.program.constant_steps_left / 2);
  int64_t steps_left = allowed;
  std::optional<Value> folded;
  try {
    RValue result = value.as<RValue>();
    const auto known =
        ConstantRun(cx.function, Approximations::LeaveToDevice, steps_left).results_of(code, result.scalars);
    for (size_t i = 0; i < known.size(); i++) result.scalars[i] = cx.ir.constant(known[i]);
    folded = std::move(result);
  } catch (const Stop&) {
    folded.reset();
  }
  cx.program.constant_steps_left -= allowed - steps_left;
  return folded;
}

Value materialize(Context& cx, const Constant& constant, std::string_view name, Span span) {
  if (const auto known = cx.tables.find(constant.scalars); known != cx.tables.end()) return known->second;
  RValue value{.type = constant.type, .is_const = true, .is_untyped = constant.is_untyped};
  spend(cx, span, constant.type->scalar_count);
  for (const ir::Scalar scalar : *constant.scalars) value.scalars.push_back(cx.ir.constant(scalar));
  if (!constant.type->has_array) return value;
  return cx.tables[constant.scalars] = make_variable(cx, std::string(name), value, true, span);
}

}  // namespace safecuda::frontend

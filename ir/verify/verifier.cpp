#include "ir/verify/verifier.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "ir/verify/rules.h"
#include "target/target.h"

namespace safecuda::ir {
namespace {

// Each operation stands in one place, has the form of its row, and uses only what it can see.
class Structure {
 public:
  explicit Structure(const Function& function) : function_(function), states_(function.ops.size()) {}

  void verify() {
    for (const OpId id : function_.setup) verify_op(id);
    verify_plan();
    verify_region(function_.body);
  }

 private:
  enum class State : uint8_t { Unseen, Open, Visible, Gone };

  void expect(OpId at, bool holds, std::string_view rule) const {
    if (!holds) throw Malformed(function_, at, rule);
  }

  bool is(OpId id, State state) const {
    return id && static_cast<size_t>(id.index) < states_.size() && states_[id.index] == state;
  }

  bool suits_its_parameter(const ArrayFact& fact) const {
    if (static_cast<size_t>(fact.parameter) >= function_.plan.parameters.size()) return false;
    const Parameter& array = function_.plan.parameters[fact.parameter];
    if (!array.is_array() || array.writable || fact.bounds.size() != (fact.kind == FactKind::Within ? 2 : 0))
      return false;
    // A Definition's plan says little of its parameters, and no launcher tests it.
    if (function_.kind == FunctionKind::Definition) return fact.owner_axes >= 0;
    return fact.owner_axes == 0 && array.fields.size() == 1 && is_integer(array.fields[0].type) &&
           (fact.kind != FactKind::Ascending || array.extents.size() == 1);
  }

  void verify_plan() const {
    const Plan& plan = function_.plan;
    const auto expect_setup_value = [&](OpId id, Type type) {
      expect({}, is(id, State::Visible) && function_[id].type == type && function_[id].kind != OpKind::Var,
             "an expression is not a setup value of its type");
    };
    expect_setup_value(function_.block_size, Type::I32);
    expect({},
           plan.threads > 0 && plan.threads <= kMaxBlockSize && plan.grid.size() <= 3 &&
               plan.min_blocks > 0 && plan.block_multiple > 0 && plan.cluster_size > 0,
           "no launch has that size");
    expect({},
           function_.kind != FunctionKind::Kernel ||
               constant_integer(function_, function_.block_size) == plan.threads,
           "the block's size is not the plan's number of threads");
    for (const Expression& extent : plan.grid) expect_setup_value(extent.value, Type::I64);
    for (const Parameter& parameter : plan.parameters) {
      for (const Expression& extent : parameter.extents) expect_setup_value(extent.value, Type::I64);
      for (const Expression& stride : parameter.strides) expect_setup_value(stride.value, Type::I64);
      expect({}, parameter.strides.empty() || parameter.strides.size() == parameter.extents.size(),
             "a parameter has a stride for each extent, or none");
      for (const Field& field : parameter.fields) {
        expect({},
               field.type != Type::Void && field.offset >= 0 &&
                   field.offset <= parameter.element_bytes - size_of(field.type),
               "a field lies outside its parameter's element");
      }
    }
    for (const ArrayFact& fact : plan.facts) {
      expect({}, suits_its_parameter(fact), "its parameter cannot have that fact");
      for (const Expression& bound : fact.bounds) expect_setup_value(bound.value, Type::I64);
    }
    for (const TensorMap& map : plan.tensor_maps) {
      expect({}, is(map.array, State::Visible) && function_[map.array].kind == OpKind::Array,
             "a tensor map is not of an array of the setup");
    }
  }

  void verify_region(const Region& region) {
    for (const OpId id : region) verify_op(id);
    for (const OpId id : region) states_[id.index] = State::Gone;
  }

  void verify_op(OpId id) {
    expect({}, is(id, State::Unseen), "an operation does not exist, or stands in two places");
    const Op& op = function_[id];
    const OpTraits& traits = traits_of(op.kind);
    expect(id, traits.operands < 0 || std::ssize(op.operands) == traits.operands, "wrong operand count");
    expect(id, std::ssize(op.regions) == traits.regions, "wrong region count");
    expect(id, op.attribute.index() == traits.attribute, "wrong attribute");
    for (const OpId used : op.operands) expect(id, is(used, State::Visible), "an operand is not visible");
    expect(id, !op.range || is_integer(op.type) || op.type == Type::Bool, "only an integer has a range");
    if (op.kind == OpKind::Exit) verify_exit(id);

    // A counter is visible inside its loop only.
    states_[id.index] = op.kind == OpKind::For ? State::Visible : State::Open;
    for (const Region& region : op.regions) verify_region(region);
    verify_types(function_, id);
    const bool gives_value = op.regions.empty() || (op.kind != OpKind::For && op.type != Type::Void);
    states_[id.index] = gives_value ? State::Visible : State::Gone;
  }

  void verify_exit(OpId id) const {
    const OpId target = function_[id].info<ExitInfo>().target;
    const bool in_for = is(target, State::Visible) && function_[target].kind == OpKind::For;
    expect(id, in_for || is(target, State::Open), "its target does not enclose it");
    const OpKind kind = function_[target].kind;
    expect(id, is_loop(kind) || kind == OpKind::Block || kind == OpKind::Call, "its target cannot be left");
  }

  const Function& function_;
  std::vector<State> states_;
};

class LaunchRules : Subject {
 public:
  using Subject::Subject;

  void verify(const Function* kernel) const {
    expect(kernel != nullptr, "no kernel of that name comes before it");
    size_t next = 0;
    const auto take = [&](Type type) {
      const Op& given = operand(next++);
      expect(given.type == type && given.kind != OpKind::Var, "an argument is not of its parameter's type");
    };
    for (const Parameter& parameter : kernel->plan.parameters) {
      if (!parameter.is_array()) {
        for (const Field& field : parameter.fields) take(field.type);
        continue;
      }
      const Op& storage = operand(next++);
      expect(storage.kind == OpKind::Scratch || storage.kind == OpKind::Buffer,
             "an array is not on the device");
      expect(!parameter.writable || storage.kind == OpKind::Scratch ||
                 function_.plan.parameters[storage.info<ParamRef>().parameter].writable,
             "it lets a kernel write a const array");
      for (size_t i = 0; i < 1 + 2 * parameter.extents.size(); i++) take(Type::I64);
    }
    expect(next == count(), "wrong operand count");
  }
};

}  // namespace

Malformed::Malformed(const Function& function, OpId op, std::string_view broken_rule)
    : InternalError(fmt::format(
          "bad ir in `{}`{}: {}", function.name,
          op ? fmt::format(", at %{} ({})", op.index, traits_of(function[op].kind).name) : "", broken_rule)),
      span(op ? function[op].span : function.span),
      rule(broken_rule) {}

void verify(const Function& function) {
  Structure(function).verify();
  verify_places(function);
}

void verify(const Module& module) {
  std::map<std::string_view, const Function*> kernels;
  for (const Function& function : module.functions) {
    verify(function);
    // What `--after all` prints has a kernel once for each pass.
    if (function.kind == FunctionKind::Kernel && !kernels.try_emplace(function.name, &function).second &&
        function.stage <= Stage::Checked)
      throw Malformed(function, {}, "another kernel has its name");
    if (function.kind != FunctionKind::Host) continue;
    walk(function, function.body, [&](OpId id) {
      if (const auto* launch = std::get_if<LaunchInfo>(&function[id].attribute))
        LaunchRules(function, id).verify(kernels[launch->kernel]);
    });
  }
}

void require_stage(std::string_view pass, Stage stage, const Function& function) {
  if (function.stage == stage) return;
  throw UsageError(fmt::format("`{}` needs a function at the stage `{}`, and `{}` is at `{}`", pass,
                               name_of(stage), function.name, name_of(function.stage)));
}

}  // namespace safecuda::ir

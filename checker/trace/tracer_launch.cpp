// What the tracer knows before the body starts: the parameters, the grid, and what the launcher has checked.
#include "checker/trace/tracer.h"

namespace safecuda::checker {

using ir::OpKind;

// The setup is traced twice. Bounds that the first pass finds for a parameter become its symbol's range in
// the second, so that they serve without the solver.
void Tracer::run_launch() {
  trace_.thread = t_.symbol({Role::Thread, {0, function_.plan.threads - 1}, "thread"});
  run_setup();
  narrow_parameters();
  run_setup();
  trace_.admissions.push_back(here({}));
  make_grid();
  assume(t_.lt(trace_.thread, value(function_.block_size)));
}

void Tracer::run_setup() {
  facts_ = {};
  parameters_.clear();
  leaves_.clear();
  trace_.parameters.clear();
  trace_.admissions.clear();
  trace_.obligations.clear();
  in_setup_ = true;
  for (const OpId id : function_.setup) run(id);
  in_setup_ = false;
  assume_arrays();

  trace_.block_count = t_.constant(1);
  grid_.fill(trace_.block_count);
  for (size_t axis = 0; axis < function_.plan.grid.size(); axis++) {
    grid_.at(axis) = value(function_.plan.grid[axis].value);
    assume(t_.not_negative(grid_.at(axis)));
    trace_.block_count = t_.mul(trace_.block_count, grid_.at(axis));
  }
  if (function_.kind != ir::FunctionKind::Definition)
    assume(t_.le(trace_.block_count, t_.constant(ir::kMaxBlocks)));
}

void Tracer::assume_arrays() {
  if (function_.kind == ir::FunctionKind::Definition) return;
  for (const ir::Parameter& parameter : function_.plan.parameters) {
    for (const ir::Expression& stride : parameter.strides) assume(t_.not_negative(value(stride.value)));
    const Term most = t_.constant(ir::kMaxArrayBytes / std::max<int64_t>(parameter.element_bytes, 1));
    Term elements = t_.constant(1);
    std::vector<Term> not_empty;
    std::vector<Term> short_enough;
    for (const ir::Expression& expression : parameter.extents) {
      const Term extent = value(expression.value);
      assume(t_.not_negative(extent));
      elements = t_.mul(elements, extent);
      not_empty.push_back(t_.lt(t_.constant(0), extent));
      short_enough.push_back(t_.le(extent, most));
    }
    // A stride of 0 lets a read-only array have more elements than bytes.
    if (!parameter.strides.empty() && !parameter.writable) continue;
    assume(t_.le(elements, most));
    if (t_.has(elements, kNonlinear)) assume(t_.implies(t_.all(not_empty), t_.all(short_enough)));
  }
}

void Tracer::narrow_parameters() {
  std::map<OpId, Interval> ranges;
  for (const Term fact : trace_.facts_at(facts_)) {
    const bool negated = t_[fact].kind == Kind::Not;
    const Node& test = t_[negated ? t_[fact].args[0] : fact];
    if (test.kind != Kind::NotNegative && (test.kind != Kind::Zero || negated)) continue;
    const Polynomial side = t_.polynomial(test.args[0]);
    const Node& symbol = t_[side.parts[0].first];
    if (side.parts.size() != 1 || symbol.kind != Kind::Apply || t_[symbol.leaf()].role != Role::Parameter)
      continue;
    Interval& range = ranges.try_emplace(t_[symbol.leaf()].op, symbol.range).first->second;
    if (!negated) range.low = std::max(range.low, -side.constant);
    if (negated || test.kind == Kind::Zero)
      range.high = std::min(range.high, -side.constant - (negated ? 1 : 0));
  }
  // Contradictory bounds stay as facts, where they are reported.
  std::erase_if(ranges, [](const auto& entry) { return entry.second.low > entry.second.high; });
  parameter_ranges_ = std::move(ranges);
}

void Tracer::make_grid() {
  const ir::Plan& plan = function_.plan;
  if (plan.grid.empty() && function_.kind != ir::FunctionKind::Host) {
    const Wide multiple = plan.block_multiple;
    const Wide most = ir::kMaxChosenBlocks / multiple;
    const Interval rounds{std::min(most, (plan.min_blocks + multiple - 1) / multiple), most};
    trace_.block_count = grid_[0] = trace_.chosen_blocks =
        t_.scale(t_.symbol({Role::Parameter, rounds, "blocks"}), multiple);
  }
  trace_.block_exists = t_.boolean(true);
  const auto block_symbol = [&](Term count, std::string name) {
    const Wide most = std::min<Wide>(t_.range(count).high, ir::kMaxBlocks);
    const Term index = most <= 1 ? t_.constant(0) : t_.symbol({Role::Block, {0, most - 1}, std::move(name)});
    if (most > 1) trace_.block.push_back(index);
    trace_.block_exists = t_.all({trace_.block_exists, t_.lt(index, count)});
    assume(t_.lt(index, count));
    return index;
  };

  // One flat number keeps the proofs linear, unless the code asks for the axes.
  bool uses_axes = false;
  ir::walk(function_, function_.body, [&](OpId id) {
    uses_axes |= relevant_[id.index] &&
                 (function_[id].kind == OpKind::BlockIndex || function_[id].kind == OpKind::GridDim);
  });
  if (plan.grid.size() <= 1 || !uses_axes) {
    if (function_.kind == ir::FunctionKind::Definition && !uses_axes) {
      trace_.block_count = t_.symbol({Role::Parameter, {1, ir::kMaxBlocks}, "blocks"});
    }
    trace_.block_id = block_symbol(trace_.block_count, "block");
    block_index_ = {trace_.block_id, t_.constant(0), t_.constant(0)};
    return;
  }
  for (size_t axis = 0; axis < 3; axis++) {
    block_index_.at(axis) = block_symbol(grid_.at(axis), std::string("blockIdx.") + "xyz"[axis]);
    assume(t_.le(grid_.at(axis), t_.constant(ir::kMaxBlocks)));
  }
  trace_.block_id =
      t_.add(block_index_[0], t_.mul(grid_[0], t_.add(block_index_[1], t_.mul(grid_[1], block_index_[2]))));
  assume(t_.all(
      {t_.lt(trace_.block_id, trace_.block_count), t_.le(trace_.block_count, t_.constant(ir::kMaxBlocks))}));
}

Term Tracer::parameter(OpId id, Leaf leaf, std::vector<Term> args) {
  if (const auto found = parameter_ranges_.find(id); found != parameter_ranges_.end())
    leaf.range = found->second;
  if (leaf.range.low == leaf.range.high) return t_.constant(leaf.range.low);
  const auto [known, is_new] = leaves_.try_emplace({id, leaf.role});
  if (is_new) known->second = t_.declare(std::move(leaf));
  return t_.apply(known->second, std::move(args));
}

Term Tracer::scalar_parameter(OpId id) {
  const Op& op = function_[id];
  const auto ref = op.info<ir::ParamRef>();
  const auto [known, is_new] = parameters_.try_emplace({ref.parameter, ref.field});
  if (!is_new) return known->second;
  const ir::Parameter& declared = function_.plan.parameters[ref.parameter];
  const std::string& field = declared.fields[ref.field].name;
  const std::string name = field.empty() ? declared.name : declared.name + "." + field;
  // A kernel can state no `requires` on what a host function's lambda captured, so that counts as data.
  const bool is_data = ir::is_float(op.type) || declared.is_lambda;
  known->second = parameter(id, {is_data ? Role::Opaque : Role::Parameter, range_of(op.type), name, id}, {});
  if (!is_data) trace_.parameters.emplace_back(name, known->second);
  return known->second;
}

// Past the start of a Definition it is a prototype's result, which is as unknown as data.
Term Tracer::unknown(OpId id) {
  const Op& op = function_[id];
  const bool is_argument = function_.kind == ir::FunctionKind::Definition && context_->calls.empty();
  const Role role = is_argument && !ir::is_float(op.type) ? Role::Parameter : Role::Opaque;
  std::vector<Term> keys = iterations();
  for (const OpId key : op.operands) keys.push_back(value(key));
  return parameter(id, {role, range_of(op.type), op.info<ir::Named>().name, id}, keys);
}

}  // namespace safecuda::checker

// Proves that the groups of the other proofs are those of the device.
#include "checker/prove/proofs.h"
#include "target/hardware.h"

namespace safecuda::checker {
namespace {

// By induction, the thread lies in the parent's group. The forms are those that fold against a front end's.
void prove_invoke(const Analysis& a, const Scope& scope) {
  Terms& t = a.terms;
  const ir::Op& op = a.function[scope.invoke];
  const auto& info = op.info<ir::InvokeInfo>();
  const bool of_threads = info.unit == ir::Unit::Thread;
  SymbolicGroup parent = a.trace.scopes[scope.parent].group;
  if (info.unit > parent.unit || Wide{info.offset} + info.size > info.period)
    return a.failures.add({claim::Plain::InvokeIsAsSaid, scope.start});
  if (parent.unit != info.unit)
    parent = {info.unit, t.constant(0),
              of_threads ? t.constant(a.function.plan.threads) : a.trace.block_count};

  const Term own = of_threads ? a.trace.thread : a.trace.block_id;
  const Term rank = t.sub(own, parent.first);
  const Term period = t.constant(info.period);
  const bool repeats = t.range(parent.size).high > info.period;
  const Term id = repeats ? t.quotient(rank, period) : t.constant(0);
  const Term place = repeats ? t.remainder(rank, period) : rank;
  const Term first =
      info.period == 1 ? own : t.add(t.add(parent.first, t.scale(id, info.period)), info.offset);
  const int end = info.offset + info.size;
  const Term member = t.all({info.offset == 0 ? t.boolean(true) : t.le(t.constant(info.offset), place),
                             end == info.period ? t.boolean(true) : t.lt(place, t.constant(end))});
  const Term is_as_said =
      t.all({t.eq(t.flag(member), a.trace.value(ir::invoke_parts(op).member)), t.eq(scope.id, id),
             t.eq(scope.group.first, first), t.eq(scope.group.size, t.constant(info.size)),
             t.zero(t.remainder(parent.size, period)),
             of_threads ? t.le(parent.size, t.scale(period, info.repetitions)) : t.boolean(true)});
  require(a, claim::Plain::InvokeIsAsSaid, scope.start,
          {t.all({scope.start.condition, t.negation(is_as_said)}), a.trace.facts_at(scope.start.facts)});
}

// Uniformity is proved only among the threads of a scope, so no collective may need any other. And a launch
// can join blocks only as its plan says.
Term is_on_the_device(const Analysis& a, const Collective& place) {
  Terms& t = a.terms;
  const ir::Op& op = a.function[place.at.op];
  const ir::Plan& plan = a.function.plan;
  const SymbolicGroup& scope = a.trace.scopes[place.at.context->scope].group;
  const bool of_threads = scope.unit == ir::Unit::Thread;
  if (ir::is_of(op.kind, ir::OpClass::Exchange)) {
    const Wide width = t.value_of(place.group.size).value_or(0);
    if (width < 1 || kWarpSize % width != 0) return t.boolean(false);
    if (!of_threads) return t.boolean(plan.threads % width == 0);
    return t.all({t.zero(t.mod(scope.first, width)), t.zero(t.mod(scope.size, width))});
  }
  if (const auto* ring = std::get_if<ir::PipelineInfo>(&op.attribute))
    return t.boolean(ring->blocks == 1 || (!of_threads && ring->blocks == plan.cluster_size));
  const auto* barrier = std::get_if<ir::BarrierInfo>(&op.attribute);
  if (!barrier || barrier->reach == ir::BarrierReach::Warp) return t.boolean(true);
  if (barrier->reach == ir::BarrierReach::Block) return t.boolean(!of_threads);
  if (of_threads) return t.boolean(true);
  if (scope.unit == ir::Unit::Grid)
    return t.boolean(plan.cooperative ? plan.state_bytes >= ir::kGridBarrierBytes : a.trace.block.empty());
  return t.any({t.eq(scope.size, t.constant(1)), t.all({t.eq(scope.size, t.constant(plan.cluster_size)),
                                                        t.zero(t.mod(scope.first, plan.cluster_size))})});
}

}  // namespace

void prove_groups(const Analysis& a) {
  for (const Scope& scope : a.trace.scopes) {
    if (scope.start.op) prove_invoke(a, scope);
  }
  for (const Collective& place : a.trace.collectives) {
    const Term fault = a.terms.all({place.at.condition, a.terms.negation(is_on_the_device(a, place))});
    if (!a.terms.is(fault, false))
      require(a, claim::Plain::GroupExists, place.at, {fault, a.trace.facts_at(place.at.facts)});
  }
}

}  // namespace safecuda::checker

// Proves that what is taken from is a counter.
#include "checker/prove/proofs.h"

namespace safecuda::checker {
namespace {

// In one life of its storage, all else that writes it is a store of 0 before the take, and the race proof
// keeps the two in that order.
bool starts_at_zero(const Analysis& a, const Access& take) {
  const ir::Op& storage = a.function[take.storage];
  const Context* declared = take.offset ? a.trace.declarations.at(take.storage) : nullptr;
  const Demand demand{take.coordinates, take.at.condition, a.trace.facts_at(take.at.facts), declared,
                      &take.at};
  std::vector<const Access*> stores;
  for (const Access& other : a.trace.accesses) {
    const ir::Op& op = a.function[other.at.op];
    if (other.array != take.array || !other.writes || is_take(op)) continue;
    if (op.kind != ir::OpKind::Store || ir::constant_integer(a.function, op.operands.back()) != Wide{0} ||
        other.at.position > take.at.position || common_depth(other.at, take.at) > demand.outer_loops())
      return false;
    stores.push_back(&other);
  }
  return !declared || storage.info<ir::StorageInfo>().start == ir::Start::Zero || is_met(a, demand, stores);
}

}  // namespace

void prove_counters(const Analysis& a) {
  Terms& t = a.terms;
  std::set<ir::OpId> followed;  // Nothing is assumed of the other counters.
  for (const Touch& touch : a.trace.touches) {
    const ir::Op& op = a.function[touch.at.op];
    if (!is_take(op) || !a.trace.values[touch.at.op.index]) continue;
    const ir::OpKind space = a.function[touch.memory.storage].kind;
    if (op.type != ir::Type::I64 || (space != ir::OpKind::Shared && space != ir::OpKind::State))
      return a.failures.add({claim::Plain::CounterOnlyGrows, touch.at});
    followed.insert(touch.memory.array);
  }
  for (const Access& take : a.trace.accesses) {
    const ir::Op& op = a.function[take.at.op];
    if (!followed.contains(take.array) || !is_take(op)) continue;
    const Term is_allowed = t.inside(a.trace.value(op.operands.back()), {0, ir::kMostTaken});
    const Term holds = t.all({t.boolean(starts_at_zero(a, take)), is_allowed});
    require(a, claim::Plain::CounterOnlyGrows, take.at,
            {t.all({take.at.condition, t.negation(holds)}), a.trace.facts_at(take.at.facts)});
  }
}

}  // namespace safecuda::checker

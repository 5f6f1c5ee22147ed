// Uniformity by meaning: can two threads of one group differ in a value, or in whether they get somewhere?
#include "checker/prove/proofs.h"

namespace safecuda::checker {
namespace {

using ir::OpKind;

Traits varying_traits(Apart apart) { return apart.block ? kThread | kBlock : kThread; }

// Whether a term names the thread only in quotients that an aligned group of this size shares, such as its
// warp's number. The solver can take long to see that through the end of a loop.
bool is_uniform_as_spelled(const Analysis& a, Term term, Wide size) {
  bool is_uniform = true;
  visit_subterms(a.terms, term, [&](Term part) {
    const Node& node = a.terms[part];
    if (node.kind == Kind::Div && node.args[0] == a.trace.thread && node.value % size == 0) return false;
    const bool varies = a.terms.has(part, kThread);
    is_uniform &= !varies || !node.args.empty();
    return varies && is_uniform;
  });
  return is_uniform;
}

}  // namespace

Question divergence(const Analysis& a, const Collective& place, const std::vector<Term>& values) {
  Terms& t = a.terms;
  const SymbolicGroup& group = place.group;
  const bool single = group.unit != ir::Unit::Grid && t.value_of(group.size) == Wide{1};
  const Apart apart{.block = group.unit != ir::Unit::Thread && !single};
  const Term open = t.without(place.at.condition, place.agreed);
  const Wide size = group.unit == ir::Unit::Thread ? t.value_of(group.size).value_or(0) : 0;
  const bool is_aligned = size > 1 && t.is(t.zero(t.mod(group.first, size)), true);
  const auto varies = [&](Term term) {
    return is_aligned ? !is_uniform_as_spelled(a, term, size) : t.has(term, varying_traits(apart));
  };
  if ((single && group.unit == ir::Unit::Thread) || (!varies(open) && std::ranges::none_of(values, varies)))
    return {t.boolean(false)};
  const Term together = t.all({place.at.condition, a.threads.first_holds_second(group, apart),
                               a.threads.second(place.agreed, apart)});
  std::vector<Term> alike{a.threads.second(open, apart)};
  for (const Term value : values) alike.push_back(a.threads.same(value, apart));
  return {t.all({together, t.negation(t.all(alike))}), a.threads.facts(place.at, place.at, apart),
          Topic::Control, apart};
}

Question variation(const Analysis& a, const UniformClaim& claim) {
  Terms& t = a.terms;
  const ir::Level level = a.function[claim.at.op].info<ir::UniformInfo>().level;
  const Apart apart{.block = level > ir::Level{ir::Unit::Block, 1}};
  const Term open = t.without(claim.at.condition, claim.since);
  if (level == ir::Level{} ||
      !(t.has(open, varying_traits(apart)) || t.has(claim.value, varying_traits(apart))))
    return {t.boolean(false)};
  const Term fault =
      t.all({claim.at.condition, a.threads.second(claim.since, apart), a.threads.same(claim.key, apart),
             t.negation(t.all({a.threads.second(open, apart), a.threads.same(claim.value, apart)}))});
  return {fault, a.threads.facts(claim.at, claim.at, apart), Topic::Control, apart};
}

bool prove_uniformity(const Analysis& a) {
  // One condition gets one failure, however many collectives stand under it.
  std::vector<const Collective*> divergent;
  for (const Collective& place : a.trace.collectives) {
    const auto is_around = [&](const Collective* earlier) {
      const OpKind own = a.function[place.at.op].kind;
      const OpKind kind = a.function[earlier->at.op].kind;
      const bool is_tile_work = ir::is_of(own, ir::OpClass::Variable) || ir::is_tile_collective(own);
      return (is_tile_work && earlier->at.condition == place.at.condition) ||
             (kind == OpKind::Call && std::ranges::count(place.at.context->calls, earlier->at.op) > 0) ||
             (kind == OpKind::Invoke && a.trace.scopes[place.at.context->scope].invoke == earlier->at.op);
    };
    if (std::ranges::none_of(divergent, is_around) &&
        !require(a, claim::Plain::Converges, place.at, divergence(a, place)))
      divergent.push_back(&place);
  }
  for (const UniformClaim& uniform : a.trace.uniform_claims)
    require(a, claim::SameValue{&uniform}, uniform.at, variation(a, uniform));
  return divergent.empty();
}

}  // namespace safecuda::checker

// Proves that each access stays within its memory, from the ir alone and whatever Checks a front end wrote.
#include "checker/prove/proofs.h"

namespace safecuda::checker {
namespace {

constexpr int kMaxAddedTests = 3;       // An index in a window of a window.
constexpr Wide kMaxMultiple = 1 << 20;  // Of one test.

// Whether the side is not negative because it is a sum of multiples of a few of the tests' sides, and of
// something that is not by its range.
bool follows(Terms& t, Term side, std::span<const Term> tests, int most) {
  if (t.range(side).low >= 0) return true;
  const Polynomial wanted = t.polynomial(side);
  for (size_t i = 0; i < tests.size() && most > 0; i++) {
    const Term known = t.side_of(tests[i]);
    for (const auto& [atom, coefficient] : known ? t.polynomial(known).parts : Polynomial{}.parts) {
      const auto own = std::ranges::find(wanted.parts, atom, &std::pair<Term, Wide>::first);
      const Wide multiple = own == wanted.parts.end() ? 0 : own->second / coefficient;
      if (multiple <= 0 || multiple > kMaxMultiple) continue;
      if (follows(t, t.sub(side, t.scale(known, multiple)), tests.subspan(i + 1), most - 1)) return true;
      break;
    }
  }
  return false;
}

class Bounds {
 public:
  explicit Bounds(const Analysis& analysis) : a_(analysis), t_(analysis.terms) {}

  void prove(const Touch& touch) {
    const std::vector<Term> extents =
        a_.trace.values_of(ir::array_parts(a_.function[touch.memory.array]).extents);
    std::vector<Term> known{tested(touch.memory.guard)};
    std::vector<Term> claims;
    for (size_t d = 0; d < extents.size() && !touch.memory.box; d++)
      claims.insert(claims.end(),
                    {t_.not_negative(touch.coordinates[d]), t_.lt(touch.coordinates[d], extents[d])});
    if (touch.memory.box) add_box(touch, extents, known, claims);

    // Nearly always the guard says it, and the solver is spared.
    const Term given = t_.all(known);
    claims = t_.conjuncts(t_.without(t_.all(claims), given));
    std::erase_if(claims, [&](Term claim) {
      const Term side = t_.side_of(claim);
      return side && follows(t_, side, t_.conjuncts(given), kMaxAddedTests);
    });
    const Term outside = t_.all({given, t_.negation(t_.all(claims))});
    if (a_.prover.rules_out(outside, {}, Effort::Quick)) return;
    require(a_, claim::InBounds{&touch}, touch.at,
            {t_.all({touch.at.condition, outside}), a_.trace.facts_at(touch.at.facts)});
  }

 private:
  // The condition, with each Check in it replaced by what that tests. The tracer gives a proved Check as
  // plain truth, which would have to be proved again.
  Term tested(ir::OpId condition) {
    if (const auto found = tested_.find(condition); found != tested_.end()) return found->second;
    const ir::Op& op = a_.function[condition];
    const Term term = op.kind == ir::OpKind::Check ? tested(ir::obligation_parts(op).condition)
                      : op.kind == ir::OpKind::And ? t_.all({tested(op.left()), tested(op.right())})
                                                   : t_.truth(a_.trace.value(condition));
    return tested_[condition] = term;
  }

  void add_box(const Touch& touch, const std::vector<Term>& extents, std::vector<Term>& known,
               std::vector<Term>& claims) {
    const ir::BoxParts box = ir::box_parts(a_.function, a_.function[touch.memory.box]);
    const bool clips = is_clipped(a_.function[touch.at.op], touch.memory);
    if (!clips) {
      known.clear();
      claims.push_back(t_.truth(a_.trace.value(box.guard)));
    }
    for (size_t d = 0; d < extents.size(); d++) {
      const Term low = a_.trace.value(box.low[d]);
      const Term high = a_.trace.value(box.high[d]);
      claims.insert(claims.end(), {t_.not_negative(low), t_.le(high, extents[d])});
      if (clips) continue;
      claims.insert(claims.end(), {t_.le(low, touch.coordinates[d]), t_.lt(touch.coordinates[d], high)});
      // Such a box has no guard to hold its checks, so they choose its origin.
      const ir::Op& origin = a_.function[box.origin[d]];
      const ir::OpId choice =
          origin.kind == ir::OpKind::Select ? ir::select_parts(origin).condition : ir::OpId{};
      if (choice && t_.value_of(a_.trace.value(choice)) == Wide{1}) known.push_back(tested(choice));
    }
    const Collective place{touch.at, a_.trace.within_block(t_, touch.at.context->scope), touch.at.condition};
    const ir::Operands placing = ir::Operands(a_.function[touch.memory.box].operands).subspan(1);
    require(a_, claim::Plain::BoxIsUniform, touch.at, divergence(a_, place, a_.trace.values_of(placing)));
  }

  const Analysis& a_;
  Terms& t_;
  std::unordered_map<ir::OpId, Term> tested_;
};

}  // namespace

void prove_bounds(const Analysis& analysis) {
  Bounds bounds(analysis);
  for (const Touch& touch : analysis.trace.touches) {
    const auto* product = std::get_if<ir::MmaInfo>(&analysis.function[touch.at.op].attribute);
    if (!product || !product->unsafe) bounds.prove(touch);
  }
}

}  // namespace safecuda::checker

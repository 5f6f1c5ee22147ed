#include "checker/positions/positions.h"

#include "checker/explain/examples.h"
#include "checker/explain/witness.h"
#include "checker/logic/rewrite.h"

namespace safecuda::checker {
namespace {

// Past this, the unwrapped form of a term is not worth building.
constexpr int kMaxPositionSize = 2000;

// Rewrites the terms of one position to what they would be if no signed integer wrapped.
class Unwrapper {
 public:
  Unwrapper(const Analysis& analysis, const PositionFlow::Ops& reached)
      : a_(analysis),
        t_(analysis.terms),
        reached_(reached),
        shows_all_(!analysis.trace.has_folded_overflows) {}

  // Whether the terms so far showed every wrap that may have reached them.
  bool shows_all() const { return shows_all_; }

  Term operator()(Term term) {
    if (const auto found = done_.find(term); found != done_.end()) return found->second;
    const Node node = t_[term];
    if (node.kind == Kind::Apply) shows_all_ &= !may_hide_a_wrap(t_[node.leaf()]);
    // Conditions and coordinates choose as they do in the real run.
    if (node.kind == Kind::Apply || node.is_boolean()) return term;
    std::vector<Term> args = node.args;
    for (Term& arg : std::span(args).subspan(node.kind == Kind::Table ? 1 : 0)) arg = (*this)(arg);
    if (node.kind == Kind::Overflow) return done_[term] = args[0];
    // Unsigned arithmetic means to wrap, but does not excuse an operand that has.
    if (node.kind == Kind::Wrap) return done_[term] = t_.choice(t_.eq(args[0], node.args[0]), term, args[0]);
    return done_[term] = t_.rebuild(term, args);
  }

 private:
  bool may_hide_a_wrap(const Leaf& leaf) const {
    if (leaf.role == Role::Loaded) return space_of(a_.function, leaf.op) != ir::OpKind::Buffer;
    return leaf.role == Role::Opaque && (!leaf.op || reached_.contains(leaf.op));
  }

  const Analysis& a_;
  Terms& t_;
  const PositionFlow::Ops& reached_;
  bool shows_all_;
  std::unordered_map<Term, Term> done_;
};

// The element is another for a wrap, and is inside the array either as it is or as it would have been.
Term misplacement(const Analysis& a, const Touch& touch, const ClippedAccess& access, Unwrapper& unwrapped) {
  Terms& t = a.terms;
  std::vector<Term> runs{touch.at.condition};
  for (const ir::OpId guard : access.guards) runs.push_back(t.truth(a.trace.value(guard)));
  std::vector<Term> same;
  std::vector<Term> is_inside;
  std::vector<Term> would_be_inside;
  for (size_t i = 0; i < access.axes.size(); i++) {
    const Term coordinate = access.box ? touch.coordinates[i] : a.trace.value(access.axes[i].origin);
    const Term low = a.trace.value(access.axes[i].low);
    const Term high = a.trace.value(access.axes[i].high);
    if (t[coordinate].size > kMaxPositionSize) return {};
    const Term meant = unwrapped(coordinate);
    same.push_back(t.eq(coordinate, meant));
    is_inside.push_back(t.all({t.le(low, coordinate), t.lt(coordinate, high)}));
    would_be_inside.push_back(t.all({t.le(low, meant), t.lt(meant, high)}));
  }
  return t.all({t.all(runs), t.negation(t.all(same)), t.any({t.all(is_inside), t.all(would_be_inside)})});
}

// Possible means that it has been reported.
Verdict settle_position(const Analysis& a, const Touch& touch, const ClippedAccess& access,
                        const PositionFlow::Ops& reached, Reporter& reporter) {
  Unwrapper unwrapped(a, reached);
  Term fault;
  try {
    fault = misplacement(a, touch, access, unwrapped);
  } catch (const TooLarge&) {
    // A chain of products, as in a hash, outgrows the numbers that terms hold.
    return Verdict::Unknown;
  }
  if (!fault) return Verdict::Unknown;
  const std::vector<Term> facts = a.trace.facts_at(touch.at.facts);
  const Verdict ruled_out = unwrapped.shows_all() ? Verdict::Impossible : Verdict::Unknown;
  if (a.prover.rules_out(fault, facts, Effort::Full)) return ruled_out;

  const Term certain = whatever_the_data(a.terms, fault, true);
  if (a.prover.decide(certain, facts, Effort::Full) != Verdict::Possible) return Verdict::Unknown;
  const Answer answer = examine(a, {certain, facts});
  if (answer.verdict == Verdict::Impossible && certain == fault) return ruled_out;
  if (answer.verdict != Verdict::Possible) return Verdict::Unknown;
  Diagnostic diagnostic{.code = Code::Overflow,
                        .span = a.function[touch.at.op].span,
                        .message = "this access goes to another place than was meant"};
  Witness(a, {certain, facts}, answer.model).illustrate(diagnostic);
  reporter.report(a.function, touch.at, std::move(diagnostic));
  return Verdict::Possible;
}

}  // namespace

void check_positions(ir::Function& function, const Analysis& analysis, const PositionFlow& flow,
                     Reporter& reporter) {
  const PositionFlow::Ops reached = flow.downstream(analysis.trace.may_wrap);
  if (reached.empty()) return;
  PositionFlow::Ops unsettled;
  for (const Touch& touch : analysis.trace.touches) {
    const auto found = flow.accesses().find(touch.at.op);
    if (found == flow.accesses().end() || found->second.box != touch.memory.box) continue;
    const auto is_reached = [&](ir::OpId part) { return reached.contains(part); };
    if (std::ranges::none_of(found->second.position(), is_reached)) continue;
    const Verdict verdict = settle_position(analysis, touch, found->second, reached, reporter);
    // One that was reported gets its check too, which a replay of the example then fails.
    if (verdict != Verdict::Impossible) unsettled.insert(touch.at.op);
    if (verdict == Verdict::Unknown && analysis.options.deny_runtime_checks)
      reporter.report(
          function, touch.at,
          denied_check(function[touch.at.op].span, "an integer may wrap on its way to this position"));
  }
  if (!unsettled.empty() || !flow.launches().empty())
    check_positions_at_run_time(function, flow, unsettled, analysis.trace.may_wrap);
}

}  // namespace safecuda::checker

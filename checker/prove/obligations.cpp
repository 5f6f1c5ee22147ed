// Settles each Check and Require that the tracer did not prove: proved late, failed, or left to run time.
#include "checker/prove/proofs.h"

namespace safecuda::checker {

std::vector<SettledCheck> prove_obligations(const Analysis& a) {
  Terms& t = a.terms;
  std::vector<SettledCheck> settled;
  for (const Obligation& obligation : a.trace.obligations) {
    const Point& at = obligation.at;
    const Question fails{t.all({at.condition, t.negation(obligation.claim)}), a.trace.facts_at(at.facts)};
    if (a.function[at.op].kind == ir::OpKind::Require) {
      require(a, claim::Holds{&obligation}, at, fails, examine(a, fails));
      continue;
    }
    const Question refutes{a.advisor.refutation(a, obligation, fails), fails.facts};
    const Answer answer = refutes.fault ? examine(a, refutes) : Answer{};
    const bool proved = answer.verdict == Verdict::Impossible && refutes.fault == fails.fault;
    settled.push_back({at.op, proved, t.has(fails.fault, kData)});
    if (answer.model) {
      require(a, claim::Holds{&obligation}, at, refutes, answer);
    } else if (!proved && a.options.deny_runtime_checks) {
      a.failures.add({claim::NeedsNoCheck{settled.back().on_data}, at, fails});
    }
  }
  return settled;
}

}  // namespace safecuda::checker

// Turns a formula that describes a fault into a small, true example of it.
#pragma once

#include "checker/analysis.h"

namespace safecuda::checker {

class Witness {
 public:
  // `apart` is given if the fault involves a second thread.
  Witness(const Analysis& analysis, Term fault, const std::vector<Term>& facts,
          std::optional<Apart> apart = {});

  // Impossible is a proof, so it may rest only on the facts and on what is true of every loop.
  // Unknown if the solver gave up, or found no example that the loops on the way really allow.
  Verdict verdict() const { return verdict_; }

  // The rest need the verdict to be Possible.
  Wide value(Term term) { return model().value(term); }
  bool holds(Term condition) { return model().holds(condition); }
  std::string first_thread() { return thread(a_.trace.thread, a_.trace.block_id); }
  std::string second_thread();

  // Adds the example, in words and as data. If only a wrap leads to the fault, this makes the diagnostic
  // error[overflow], at the operation that wraps.
  void illustrate(Diagnostic& diagnostic);

 private:
  Model& model();
  std::vector<Term> for_each_thread(Term term);
  Verdict find(Term formula);
  Verdict search(Term formula, Effort effort);
  std::optional<Term> loop_contradiction(Term formula);
  std::string thread(Term thread, Term block);
  std::vector<Example::Touch> touches(Span span);
  void describe_argument(Term argument, std::map<std::string, std::vector<Wide>>& arguments);
  void blame_overflow(Diagnostic& diagnostic);
  std::optional<Example::Element> input_element(Term load);

  const Analysis& a_;
  Terms& t_;
  Term fault_;
  Term formula_;
  std::optional<Apart> apart_;
  Verdict verdict_ = Verdict::Unknown;
  std::optional<Model> model_;
  bool needs_overflow_ = false;
};

}  // namespace safecuda::checker

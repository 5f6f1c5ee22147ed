// Chooses an example of a fault, and puts it in words.
#pragma once

#include "checker/prove/analysis.h"

namespace safecuda::checker {

class Witness {
 public:
  Witness(const Analysis& analysis, const Question& question, std::optional<Model> model = {});

  // A model in which nothing wraps, or else one in which every run-time check passes. It may find none where
  // there is one.
  std::optional<Model> find_convincing();

  // The rest need a model.
  explicit operator bool() const { return model_.has_value(); }
  Wide value(Term term) { return model().value(term); }
  bool holds(Term condition) { return model().holds(condition); }
  std::string first_thread() { return thread(a_.trace.thread, a_.trace.block_id); }
  std::string second_thread();
  std::string parting() { return first_thread() + " gets here, and " + second_thread() + " does not"; }
  std::string message(const ir::Message& pieces, const std::vector<Term>& shown);

  // Adds the example, in words and as data. If only a wrap leads to the fault, this makes the diagnostic
  // error[overflow], at the operation that wraps. An unsigned wrap gets a note.
  void illustrate(Diagnostic& diagnostic);
  // Two threads do differ even if only after a wrap, so this adds nothing in that case.
  void illustrate_unless_overflow(Diagnostic& diagnostic);

 private:
  Model& model();
  std::vector<Term> for_each_thread(Term term);
  std::optional<Model> with_checks_passing(Term formula);
  bool needs_overflow();
  std::string thread(Term thread, Term block);
  std::vector<Example::Touch> touches(Span span);
  void describe_argument(Term argument, std::map<std::string, std::vector<Wide>>& arguments);
  void blame_overflow(Diagnostic& diagnostic);
  void note_unsigned_wrap(Diagnostic& diagnostic);
  std::optional<Example::Element> input_element(Term load);

  const Analysis& a_;
  Terms& t_;
  Term fault_;
  Term formula_;
  std::optional<Apart> apart_;
  std::optional<Model> model_;
  // If something may wrap: the formula on unbounded integers, and the same where they all fit.
  Term unbounded_;
  Term without_wraps_;
};

}  // namespace safecuda::checker

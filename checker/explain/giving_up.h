// The words for a question that the solver left open: what is hard in it, and what is left to try.
#pragma once

#include "checker/prove/analysis.h"

namespace safecuda::checker {

struct Doubt {
  std::string_view whether;  // The claim, in words that follow "whether".
  std::vector<Term>
      subject{};  // The indices or values that it is about, if they are less than all the question.
  const Access* access = nullptr;  // If the subject is its coordinates.
};

// Adds a note at the hard operation, and remarks. Advice that the program has followed already is left out.
void explain_giving_up(const Analysis& analysis, const Failure& failure, const Doubt& doubt,
                       Diagnostic& diagnostic);

}  // namespace safecuda::checker

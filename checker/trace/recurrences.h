// Gives one unknown function to all the loops that compute the same thing.
//
// A loop's variable, or the iteration in which it ends, is a function of the loop's inputs, and a few terms
// define that function. Where two definitions differ only in the names of iterations and variables, so that
// they are one term once those are renamed in order of declaration, they define one function. That is how a
// producer and a consumer are known to agree on a loop of which nothing else is known.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "checker/logic/terms.h"

namespace safecuda::checker {

class Recurrences {
 public:
  explicit Recurrences(Terms& terms) : t_(terms) {}

  // `leaf` is declared if the definition is new. Puts `inputs` in the order in which the function takes them.
  LeafId function_of(const std::vector<Term>& definition, std::vector<Term>& inputs, Leaf leaf);

 private:
  Terms& t_;
  std::map<std::tuple<size_t, Role, Wide, Wide>, LeafId> names_;  // By position, role and range.
  std::map<std::tuple<std::vector<Term>, std::vector<Term>, Wide, Wide>, LeafId> functions_;
};

}  // namespace safecuda::checker

// The terms of `popcount`, `countl_zero` and `countr_zero`.
//
// A count of a short word that is no data is spelled out, and any other is an unknown function. So are the
// ones in part of a word, as in `popcount(votes & ((1u << lane) - 1))`, with a law that gives two voters
// different ranks.
#pragma once

#include "checker/logic/terms.h"
#include "ir/op.h"

namespace safecuda::checker {

class BitCounts {
 public:
  struct Count {
    Term value;
    Term fact;
  };

  explicit BitCounts(Terms& terms) : t_(terms) {}

  Count count(ir::OpKind kind, Wide width, Term operand);
  Term bit(Term word, Term index);

 private:
  Term ones_below(Term word, Term index);
  Term spelled_out(ir::OpKind kind, Wide width, Term word);
  Term unknown(ir::OpKind kind, Wide width, Term word);
  std::optional<Count> ones_in_part(Term part, Term word, Term index);

  Terms& t_;
  LeafId bit_;
  LeafId ones_below_;
  std::map<std::pair<int, Wide>, LeafId> functions_;  // By kind and width.
};

}  // namespace safecuda::checker

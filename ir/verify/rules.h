// The groups of rules behind ir/verify/verifier.h. Each may count on those before it.
#pragma once

#include "ir/verify/verifier.h"

namespace safecuda::ir {

// One operation, whose operands exist and are as many as its row says.
class Subject {
 public:
  Subject(const Function& function, OpId id) : function_(function), id_(id), op_(function[id]) {}

 protected:
  void expect(bool holds, std::string_view rule) const {
    if (!holds) throw Malformed(function_, id_, rule);
  }
  size_t count() const { return op_.operands.size(); }
  const Op& operand(size_t i) const {
    expect(i < count(), "an operand is missing");
    return function_[op_.operands[i]];
  }

  const Function& function_;
  OpId id_;
  const Op& op_;
};

void verify_types(const Function& function, OpId id);
void verify_shapes(const Function& function, OpId id);  // Its part for tiles and rings.

// Where each operation stands, and what it may name there.
void verify_places(const Function& function);

}  // namespace safecuda::ir

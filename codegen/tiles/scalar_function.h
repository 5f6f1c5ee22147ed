// The region of a Map, a Reduce or a Scan, as a function that is written out once for each call.
#pragma once

#include "codegen/tiles/thread_code.h"

namespace safecuda::codegen {

// The primitive that is all of a fold's region, if there is one.
std::optional<OpKind> sole_primitive(const Function& kernel, const Op& fold);

// For a tile that is computed from nothing but coordinates: one Map with the same elements, which any layout
// suits. It stands in no region yet.
OpId as_one_map(Function& kernel, OpId tile);

class ScalarFunction {
 public:
  // It takes the region apart, so the operation must be one that is being replaced.
  ScalarFunction(ThreadCode& code, Op& op);

  bool uses_coordinates() const;
  // Makes a call for each of `wanted`, and each argument has a register for each call. Where `wanted` is
  // false the arguments may be padding, and the result means nothing. It gives the registers of each member.
  std::vector<Registers> call(const std::vector<Registers>& elements, const Registers& wanted,
                              const std::vector<Registers>& coordinates = {});

 private:
  using Arguments = std::unordered_map<OpId, Registers>;  // By parameter.

  std::vector<Registers> compute_together(Arguments values, const Registers& wanted);
  std::vector<Registers> run_apart(const Arguments& arguments, const Registers& wanted);

  ThreadCode& code_;
  bool only_computes_;
  std::vector<OpId> parameters_;  // The Elements and Coordinates.
  Region body_;                   // Without them, and without the Yield.
  std::vector<OpId> results_;
};

}  // namespace safecuda::codegen

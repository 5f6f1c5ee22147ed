// The function of a Reduce or a Scan, on a tile that holds all of its members. Several members become words
// along one more axis, whose digit is a thread's lowest, so whatever moves an element moves all of it at
// once.
#pragma once

#include "codegen/tiles/scalar_function.h"

namespace safecuda::codegen {

class FoldFunction {
 public:
  // It takes the region apart, as a ScalarFunction does.
  FoldFunction(ThreadCode& code, Op& fold);

  // The primitive that is all of it, if there is one.
  std::optional<OpKind> sole() const { return sole_; }

  // From members of one layout, and back.
  Tile joined(const std::vector<Tile>& members);
  std::vector<Tile> parted(Tile tile);

  // All of these have whole elements, with one entry for each of an element's registers.
  Registers call(const Registers& earlier, const Registers& later, const Registers& wanted);

 private:
  Registers words_of(const std::vector<Registers>& members);
  std::vector<Registers> members_of(const Registers& words);

  ThreadCode& code_;
  std::vector<Type> types_;
  int width_ = 0;  // The registers of one element.
  std::optional<OpKind> sole_;
  ScalarFunction function_;
};

}  // namespace safecuda::codegen

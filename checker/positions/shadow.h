// The code that follows, at run time, what an integer would be if nothing had wrapped.
//
// That is its shadow, one I64: kSame where it equals the integer, kLost where it is not known, and otherwise
// the unwrapped value. From 2^60 on, that is only known to be at least so far from 0.
#pragma once

#include "ir/build/builder.h"

namespace safecuda::checker {

inline constexpr int64_t kSame = INT64_MIN;
inline constexpr int64_t kLost = INT64_MIN + 1;

struct Shadowed {
  ir::OpId value;
  ir::OpId shadow{};  // Nothing stands for kSame.
};

// Whether the shadow is not kSame.
ir::OpId has_wrapped(ir::Builder& builder, ir::OpId shadow);

// The shadow of an integer primitive's result, given its operands. Unless it `may_wrap`, only their wraps
// count.
ir::OpId shadow_of_primitive(ir::Builder& b, ir::OpId id, std::span<const Shadowed> operands, bool may_wrap);

// Whether some of the `length` elements from an I64 coordinate may lie in [low, high).
struct Inside {
  ir::OpId as_it_is;
  ir::OpId unwrapped;
};
Inside reaches_inside(ir::Builder& b, Shadowed coordinate, int length, ir::OpId low, ir::OpId high);

}  // namespace safecuda::checker

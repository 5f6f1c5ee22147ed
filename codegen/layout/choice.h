// Chooses a tile's layout: for itself, or from that of a neighbour in the program.
#pragma once

#include "codegen/analysis/groups.h"
#include "codegen/layout/algebra.h"

namespace safecuda::codegen {

// The lanes that a Shuffle in the group reaches, or 1 where it may not shuffle.
int shuffle_width(const ThreadGroup& group);

// Registers [k * run, (k + 1) * run) are neighbours along the last axis, and neighbouring threads hold
// neighbouring runs. It wastes as little as it can. A group with more threads than runs has copies, and an
// extent that does not divide evenly has padding.
Layout coalesced_layout(const Shape& shape, int run, const ThreadGroup& group);

// The same, with whichever run up to `widest`, a power of two, balances registers against accesses. It keeps
// `folded` axes in few threads.
Layout cheapest_layout(const Shape& shape, int widest, const ThreadGroup& group, AxisSet folded = 0);

// A layout whose digits along the axis are powers of two, as a sorting network needs.
Layout sorting_layout(const Shape& shape, int axis, const ThreadGroup& group);

// Whether all its tiles share one layout.
bool is_elementwise(OpKind kind);

// The axes that a Reduce or a Scan runs along.
AxisSet folded_axes(const Function& kernel, const Op& fold);

// The most neighbours that a layout gives one thread: a wide access of 4-bit numbers.
inline constexpr int kLongestRun = 2 * kWideAccessBytes;

// Where a Reshape lays out several results for each element of a smaller tile, as unpacking does: how many
// neighbours come from one element, or from one wide load of them. For any other operation it gives 0.
int unpacked_run(const Function& kernel, const Op& op, bool is_loaded);

// These carry a layout between an operation's result and an operand of that shape, if no element need change
// threads.
std::optional<Layout> result_layout(const Function& kernel, const Op& op, const Shape& shape,
                                    const Layout& of_operand);
std::optional<Layout> operand_layout(const Function& kernel, const Op& op, const Shape& shape,
                                     const Layout& of_result);

}  // namespace safecuda::codegen

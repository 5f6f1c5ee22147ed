// Carries layouts through operations.
#include <algorithm>
#include <bit>
#include <utility>

#include "codegen/layout/choice.h"

namespace safecuda::codegen {
namespace {

// Whether it is a Cat or an Extract that takes the same registers in every thread.
bool cuts_between_registers(const Function& kernel, const Op& op, const Layout& layout) {
  if (op.kind != OpKind::Cat && op.kind != OpKind::Extract) return false;
  const Shape& first = kernel[op.operands.front()].shape;
  for (int axis = 0; std::cmp_less(axis, first.size()); axis++) {
    const std::optional<Wide> origin =
        op.kind == OpKind::Cat ? 0 : constant_integer(kernel, op.operands[1 + axis]);
    if (origin == 0 && first[axis] == op.shape[axis]) continue;
    const int span = thread_span(layout, axis);
    if (!origin || *origin % span != 0 || std::min(first[axis], op.shape[axis]) % span != 0) return false;
  }
  return true;
}

// The layout of a part, for the whole. Threads that hold copies of one column would each hold all of the
// columns, so it must stay near a thread's fair share: the operands of a product have a few copies.
std::optional<Layout> grown(const Layout& layout, const Shape& whole) {
  constexpr int kMostCopies = 4;
  constexpr int kMostSpareRegisters = 256;
  Layout larger = resized(layout, whole);
  const int share = ceil_div(element_count(whole), count_of(layout.threads));
  if (count_of(larger.registers) > std::min(kMostCopies * share, share + kMostSpareRegisters))
    return std::nullopt;
  return larger;
}

// Across a Cat, an Extract or a Pick, between two shapes.
std::optional<Layout> carried(const Function& kernel, const Op& op, const Layout& layout, const Shape& from,
                              const Shape& to) {
  if (op.kind == OpKind::Pick) return from == to ? std::optional(layout) : std::nullopt;
  if (!cuts_between_registers(kernel, op, layout)) return std::nullopt;
  return element_count(to) > element_count(from) ? grown(layout, to) : resized(layout, to);
}

}  // namespace

bool is_elementwise(OpKind kind) {
  return kind == OpKind::Var || kind == OpKind::Get || kind == OpKind::Set || kind == OpKind::Map ||
         kind == OpKind::Scan || kind == OpKind::Member || is_of(kind, OpClass::IndexedAccess);
}

AxisSet folded_axes(const Function& kernel, const Op& fold) {
  const std::optional<int> axis = fold.info<FoldInfo>().axis;
  return axis ? 1U << *axis : (1U << kernel[fold.operand()].shape.size()) - 1;
}

int unpacked_run(const Function& kernel, const Op& op, bool is_loaded) {
  if (op.kind != OpKind::Reshape) return 0;
  const Op& parts = kernel[op.operand()];
  const int each = parts.shape.back();
  if (parts.kind != OpKind::Map || each >= op.shape.back() ||
      !std::has_single_bit(static_cast<unsigned>(each)))
    return 0;
  const auto is_spread = [&](OpId id) {
    return kernel[id].kind == OpKind::Broadcast && kernel[kernel[id].operand()].shape.back() == 1;
  };
  if (parts.operands.empty() || !std::ranges::all_of(parts.operands, is_spread)) return 0;
  const int elements = is_loaded ? kWideAccessBytes / size_of(kernel[parts.operand()].type) : 1;
  return std::min({each * elements, kLongestRun, op.shape.back() & -op.shape.back()});
}

std::optional<Layout> result_layout(const Function& kernel, const Op& op, const Shape& shape,
                                    const Layout& layout) {
  if (is_elementwise(op.kind)) return layout;
  if (op.kind == OpKind::Reduce) return collapsed(layout, folded_axes(kernel, op));
  if (op.kind == OpKind::Permute) return permuted(layout, op.info<AxisOrder>().axes);
  if (op.kind == OpKind::Reshape) return reshaped(layout, shape, op.shape);
  return carried(kernel, op, layout, shape, op.shape);
}

std::optional<Layout> operand_layout(const Function& kernel, const Op& op, const Shape& shape,
                                     const Layout& layout) {
  if (is_elementwise(op.kind) || op.kind == OpKind::Sort) return layout;
  if (op.kind == OpKind::Broadcast) return collapsed(layout, unit_axes(shape));
  if (op.kind == OpKind::Reshape) return reshaped(collapsed(layout, unit_axes(op.shape)), op.shape, shape);
  if (op.kind == OpKind::Permute) {
    const std::vector<int>& axes = op.info<AxisOrder>().axes;
    std::vector<int> inverse(axes.size());
    for (size_t axis = 0; axis < axes.size(); axis++) inverse[axes[axis]] = static_cast<int>(axis);
    return permuted(layout, inverse);
  }
  return carried(kernel, op, layout, op.shape, shape);
}

}  // namespace safecuda::codegen

// Copies by TMA: which boxes it can take, and in what pieces.
#include <algorithm>
#include <numeric>
#include <utility>

#include "codegen/analysis/integers.h"
#include "codegen/nvidia/instructions.h"
#include "codegen/nvidia/pipelines/copies.h"
#include "codegen/nvidia/swizzle.h"
#include "ir/nvidia/abi.h"

namespace safecuda::codegen {
namespace {

constexpr int kMaxPieces = 32;  // Past this, one thread issues them more slowly than a group copies.

// Sees a box in shared memory as rows, and finds the pieces that lie there as TMA writes them.
class Destination {
 public:
  Destination(const Function& kernel, const Op& box) : kernel_(kernel), box_(box) {}

  std::optional<Shape> piece(int blocks) const {
    if (!starts_aligned()) return std::nullopt;
    std::optional<Shape> best;
    const int rows = box_.shape.size() > 1 ? box_.shape[box_.shape.size() - 2] : 1;
    for (int columns = std::min(box_.shape.back(), kMaxBoxSide); columns > 0; columns--) {
      if (box_.shape.back() % columns != 0) continue;
      for (int height = std::min(rows, kMaxBoxSide); height > 0; height--) {
        Shape piece(box_.shape.size(), 1);
        piece.back() = columns;
        if (height > 1) piece[piece.size() - 2] = height;
        const int count = element_count(box_.shape) / element_count(piece);
        if (rows % height != 0 || count > kMaxPieces || !is_dense(height, columns, rows)) continue;
        if (count % blocks == 0) return piece;
        if (!best) best = piece;
      }
    }
    return best;
  }

 private:
  int64_t stride(size_t d) const {
    if (info_.swizzle != 0 && d + 1 >= last_) return d == last_ ? size_ : info_.swizzle;
    return known_integer(kernel_, array_parts(kernel_[parts_.array]).strides[d]);
  }

  int64_t alignment() const { return std::max(kTensorAlignment, kSwizzleRows * info_.swizzle); }

  bool starts_aligned() const {
    const auto& ring = kernel_[kernel_[parts_.storage].operand()].info<PipelineInfo>();
    int64_t bytes = std::gcd(info_.offset, ring.depth > 1 ? ring.slot_bytes : 0);
    const size_t unspanned = parts_.origin.size() - box_.shape.size();
    for (size_t d = 0; d <= last_; d++) {
      const bool is_walked = d >= unspanned && d + 1 < last_ && box_.shape[d - unspanned] > 1;
      const int64_t step = stride(d) * (is_walked ? 1 : known_multiple(kernel_, parts_.origin[d]));
      if (info_.swizzle == 0 || d != last_) {
        bytes = std::gcd(bytes, step);
      } else if (step % info_.swizzle != 0) {
        return false;
      }
    }
    return bytes % alignment() == 0 && stride(last_) == size_;
  }

  bool is_dense(int height, int columns, int rows) const {
    const int bytes = columns * size_;
    if (bytes % kWideAccessBytes != 0 || (height > 1 && stride(last_ - 1) != bytes)) return false;
    if (height < rows && height * stride(last_ - 1) % alignment() != 0) return false;
    if (info_.swizzle == 0) return columns == box_.shape.back() || bytes % alignment() == 0;
    const int panel_rows = known_integer(kernel_, array_parts(kernel_[parts_.array]).extents[last_ - 1]);
    return bytes == info_.swizzle && panel_rows % kSwizzleRows == 0;
  }

  const Function& kernel_;
  const Op& box_;
  BoxParts parts_ = box_parts(kernel_, box_);
  const ArrayInfo& info_ = kernel_[parts_.array].info<ArrayInfo>();
  int size_ = size_of(info_.element);
  size_t last_ = parts_.origin.size() - 1;
};

}  // namespace

bool suits_tensor_map(const Lowering& lowering, const Op& box) {
  const Function& kernel = lowering.kernel;
  const BoxParts parts = box_parts(kernel, box);
  const auto is_wide = [&](OpId stride) {
    return constant_integer(kernel, stride).value_or(0) % kWideAccessBytes == 0;
  };
  const Operands strides = array_parts(kernel[parts.array]).strides;
  return lowering.target.has_tma() && lowering.allowance.may_add_parameters &&
         kernel[parts.storage].kind == OpKind::Buffer && strides.size() <= kMaxTensorRank &&
         std::ranges::count(kernel.setup, parts.array) != 0 &&
         std::ranges::all_of(strides.first(strides.size() - 1), is_wide) &&
         widest_run(kernel, lowering.variant, box) * size_of(array_info(kernel, box).element) ==
             kWideAccessBytes;
}

bool suits_tensor_load(const Lowering& lowering, const Op& source) {
  const Function& kernel = lowering.kernel;
  return suits_tensor_map(lowering, source) && is_bounded_by_array(kernel, source) &&
         !is_written(kernel, kernel.body, box_parts(kernel, source).storage);
}

int tensor_map_of(Function& kernel, const Op& box, Shape piece, int swizzle, bool adds) {
  const BoxParts parts = box_parts(kernel, box);
  if (piece.size() != box.shape.size()) {
    Shape spread(box.shape.size(), 1);
    spread[axis_of_rows(box.shape).value_or(0)] = piece.front();
    spread.back() = piece.back();
    piece = spread;
  }
  TensorMap map{parts.array, std::vector<int>(parts.origin.size() - piece.size(), 1), swizzle, adds};
  map.box.insert(map.box.end(), piece.begin(), piece.end());
  std::vector<TensorMap>& maps = kernel.plan.tensor_maps;
  const auto index = static_cast<size_t>(std::ranges::find(maps, map) - maps.begin());
  if (index == maps.size()) maps.push_back(std::move(map));
  return static_cast<int>(index);
}

Registers add_tensor_origin(Builder& b, const Op& box) {
  const Function& kernel = b.function();
  const Wide highest = max_of(Type::I32) + 1 - kOutOfReach;
  Registers coordinates;
  for (const OpId origin : box_parts(kernel, box).origin) {
    OpId value = narrow_source(kernel, origin);
    if (!value) value = origin;
    const std::optional<Range> range = kernel[value].range;
    if (!range || range->high > highest) value = b.binary(OpKind::Min, value, highest);
    if (kernel[value].type != Type::I32) value = b.binary(OpKind::Max, value, -kOutOfReach);
    coordinates.push_back(b.convert(value, Type::I32));
  }
  return coordinates;
}

std::optional<TensorCopy> plan_tensor_copy(const Lowering& lowering, const Op& copy, int blocks) {
  const Function& kernel = lowering.kernel;
  const Op& to = kernel[copy_parts(copy).to];
  const Op& from = kernel[copy_parts(copy).from];
  const Type element = array_info(kernel, to).element;
  if (element != array_info(kernel, from).element || !copy_parts(copy).offsets.empty() ||
      (to.shape != from.shape && !axis_of_rows(from.shape)) || !suits_tensor_load(lowering, from))
    return std::nullopt;
  if (!copy.info<CopyInfo>().multicast || !has_multicast(lowering.target)) blocks = 1;
  const std::optional<Shape> piece = Destination(kernel, to).piece(blocks);
  if (!piece) return std::nullopt;
  return TensorCopy{*piece, blocks, element_count(to.shape) * size_of(element)};
}

void note_missed_tma(const Lowering& lowering, const Op& copy, const ThreadCopy& plan) {
  const Function& kernel = lowering.kernel;
  const auto [to, source, offsets] = copy_parts(copy);
  const Op& from = kernel[source];
  if (!lowering.target.has_tma() || kernel[storage_under(kernel, source)].kind != OpKind::Buffer) return;
  const auto note = [&](const std::string& reason, std::string fix = {}) {
    const bool is_costly = !plan.may_be_async() && !fix.empty();
    lowering.kernel.plan.shortfalls.push_back(
        {copy.span, "it does not go by TMA, since " + reason, std::move(fix), is_costly});
  };
  if (!offsets.empty()) return note("it gathers its rows");
  if (array_info(kernel, kernel[to]).element != array_info(kernel, from).element)
    return note("it converts its elements",
                "copy them as they are, and convert what is loaded from the slot");
  if (!suits_tensor_map(lowering, from)) {
    return note("its rows are not known to start at multiples of 16 bytes",
                "state the multiples of its sizes and its position with `requires`");
  }
  if (!is_bounded_by_array(kernel, from)) return note("a window clips it");
  note(is_written(kernel, kernel.body, storage_under(kernel, source)) ? "the kernel writes its array"
                                                                      : "its shape takes too many pieces");
}

void add_tensor_copy(Builder& b, const Op& copy, const TensorCopy& plan, Operands barrier) {
  Function& kernel = b.function();
  const Op& to = kernel[copy_parts(copy).to];
  const Op& from = kernel[copy_parts(copy).from];
  const BoxParts destination = box_parts(kernel, to);
  const MachineInfo info = {.instruction = Instruction::TensorLoad,
                            .count = plan.blocks > 1 ? (1 << plan.blocks) - 1 : 0,
                            .streaming = copy.info<CopyInfo>().streaming,
                            .map = tensor_map_of(kernel, from, plan.piece, array_info(kernel, to).swizzle)};
  Registers origin = add_tensor_origin(b, from);
  origin[0] = b.select(box_parts(kernel, from).guard, origin[0], b.i32(-kOutOfReach));

  Shape counts = to.shape;
  for (size_t d = 0; d < counts.size(); d++) counts[d] /= plan.piece[d];
  const auto add_piece = [&](OpId number) {
    Registers offsets = digits_of(b, number, counts);
    for (size_t d = 0; d < offsets.size(); d++)
      offsets[d] = counts[d] == 1 ? b.i32(0) : b.times(offsets[d], plan.piece[d]);
    Registers operands = origin;
    add_to_last(b, operands, offsets_in_source(b, from.shape, offsets));
    const OpId address =
        add_shared_offset(b, destination.array, add_shared_coordinates(b, to, offsets), Xor::LeftOut);
    operands.insert(operands.begin(), {destination.storage, address, barrier.front(), barrier.back()});
    add_instruction(b, info, std::move(operands));
  };
  const OpId rank =
      plan.blocks == 1 ? b.i32(0) : b.binary(OpKind::Rem, b.add(OpKind::BlockId, Type::I32), plan.blocks);
  const int pieces = element_count(counts);
  for (int first = 0; first < pieces; first += plan.blocks) {
    const OpId exists =
        first + plan.blocks <= pieces ? b.boolean(true) : b.binary(OpKind::Lt, rank, pieces - first);
    b.when(exists, [&] { add_piece(b.plus(rank, first)); });
  }
}

}  // namespace safecuda::codegen

#include "codegen/products/factors.h"

#include <algorithm>
#include <array>

#include "codegen/analysis/integers.h"
#include "codegen/passes/shorthand.h"

namespace safecuda::codegen {

Factor factor_of(const Product& product, int operand) {
  const Function& kernel = product.lowering->kernel;
  const OpId mma = product.mma;
  const Op& value = kernel[kernel[mma].operands[operand]];
  const auto& info = kernel[mma].info<MmaInfo>();
  const bool is_box = value.kind == OpKind::Box;
  return {.operand = operand,
          .is_box = is_box,
          .is_k_major = is_box && (operand == 0 ? !info.a_transposed : info.b_transposed),
          .stored = is_box ? array_info(kernel, value).element : value.type,
          .lines = kernel[mma].shape[operand]};
}

bool has_aligned_rows(const Function& kernel, const Op& box, int bytes) {
  const BoxParts parts = box_parts(kernel, box);
  const auto& info = array_info(kernel, box);
  const int size = size_of(info.element);
  if (known_multiple(kernel, parts.origin.back()) * size < bytes) return false;
  if (info.swizzle != 0) return true;
  const auto strides = array_parts(kernel[parts.array]).strides;
  const auto is_aligned = [&](OpId stride) { return known_integer(kernel, stride) % bytes == 0; };
  const Op& storage = kernel[parts.storage];
  const bool slots_are_aligned =
      storage.kind != OpKind::Slot || kernel[storage.operand()].info<PipelineInfo>().slot_bytes % bytes == 0;
  return slots_are_aligned && info.offset % bytes == 0 && known_integer(kernel, strides.back()) == size &&
         std::ranges::all_of(strides.first(strides.size() - 1), is_aligned);
}

bool is_cheap_to_hold(const Layout& layout, Type type) {
  constexpr int kCheapRegisters = 32;
  return count_of(layout.registers) * size_of(type) <= kCheapRegisters * kRegisterBytes;
}

Layout without_unit_digits(Layout layout) {
  for (auto* digits : {&layout.registers, &layout.threads})
    std::erase_if(*digits, [](const Digit& digit) { return digit.size == 1; });
  return layout;
}

FactorReader::FactorReader(Builder& builder, const Product& product, const Factor& factor,
                           const Layout& layout, int threads, int spacing)
    : backend_(product.lowering->backend),
      b_(builder),
      is_k_major_(factor.is_k_major),
      rank_(add_rank(builder, product.group)),
      last_first_line_((factor.ways - 1) * spacing) {
  const OpId value = builder[product.mma].operands[factor.operand];
  if (factor.is_box) {
    box_ = &builder[value];
    origin_ = add_shared_coordinates(builder, *box_, {});
  } else {
    registers_ = add_split(builder, value, layout);
  }
  first_line_ = builder.times(digit_of(builder, rank_, threads, factor.ways), spacing);
}

Registers FactorReader::coordinates(Place place) const {
  Registers sums = origin_;
  add_to_last(b_, sums, is_k_major_ ? std::array{place.line, place.k} : std::array{place.k, place.line});
  return sums;
}

Registers FactorReader::load_run(Place place, int count) const {
  return backend_.load(b_, add_plain_access(b_, array(), coordinates(place)), count, {});
}

}  // namespace safecuda::codegen

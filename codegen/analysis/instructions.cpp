#include "codegen/analysis/instructions.h"

#include <algorithm>

#include "ir/machine.h"

namespace safecuda::codegen {

using namespace ir;

Engines engines_of(const Function& kernel) {
  Engines engines{.async_proxy = !kernel.plan.tensor_maps.empty()};
  walk(kernel, kernel.body, [&](OpId id) {
    const Op& op = kernel[id];
    engines.copies |= is_instruction(op, Instruction::CopyAsync);
    const bool is_wgmma = is_instruction(op, Instruction::Wgmma);
    if (!is_wgmma && !is_instruction(op, Instruction::MmaSync)) return;
    const auto& info = op.info<MachineInfo>();
    engines.multiplies = true;
    engines.async_proxy |= is_wgmma;
    engines.eight_bit_pairs |=
        size_of(info.element) == 1 && (is_float(info.element) || info.element != info.other);
  });
  return engines;
}

int ptx_version_for(const Function& kernel, const Target& target) {
  constexpr int kEightBitPairs = 84;
  constexpr int kPredicatedCopies = 75;
  const Engines engines = engines_of(kernel);
  return std::max({target.ptx_version, engines.eight_bit_pairs ? kEightBitPairs : 0,
                   engines.copies ? kPredicatedCopies : 0});
}

}  // namespace safecuda::codegen

#include "codegen/analysis/instructions.h"

#include <algorithm>

#include "codegen/analysis/resources.h"
#include "ir/nvidia/machine.h"
#include "ir/nvidia/remote_arrival.h"

namespace safecuda::codegen {

using namespace ir;

Engines engines_of(const Function& kernel) {
  Engines engines{.async_proxy = !kernel.plan.tensor_maps.empty()};
  walk(kernel, kernel.body, [&](OpId id) {
    const Op& op = kernel[id];
    engines.copies |= is_instruction(op, Instruction::CopyAsync);
    engines.arrives_remotely |=
        is_instruction(op, Instruction::BarrierArriveIn) ||
        (is_instruction(op, Instruction::BarrierWait) && op.info<MachineInfo>().count != 0);
    engines.moves_registers |= is_instruction(op, Instruction::LowerRegisters);
    const bool is_wgmma = is_instruction(op, Instruction::Wgmma);
    if (!is_wgmma && !is_instruction(op, Instruction::MmaSync)) return;
    const auto& info = op.info<MachineInfo>();
    engines.multiplies = true;
    engines.async_proxy |= is_wgmma;
    if (size_of(info.element) != 1) return;
    engines.late_products |= is_float(info.element) ? !is_wgmma : is_wgmma && info.element != info.other;
  });
  return engines;
}

int ptx_version_for(const Function& kernel, const Target& target) {
  constexpr int kLateProducts = 84;
  constexpr int kLongParameters = 81;
  constexpr int kPredicatedCopies = 75;
  const Engines engines = engines_of(kernel);
  return std::max({target.ptx_version, engines.late_products ? kLateProducts : 0,
                   engines.arrives_remotely ? kRemoteArrivalPtxVersion : 0,
                   parameter_bytes(kernel.plan) > kShortParameterBytes ? kLongParameters : 0,
                   engines.copies ? kPredicatedCopies : 0});
}

}  // namespace safecuda::codegen

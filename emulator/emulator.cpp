// Puts the CPU device together. This is the one place that names a vendor's model.
#include "emulator/emulator.h"

#include "emulator/core/run.h"
#include "emulator/nvidia/model.h"

namespace safecuda::emulator {

std::vector<Fault> run(const ir::Function& kernel, const ir::Launch& launch, const Settings& settings) {
  const ir::StandardRounding rounding;
  nvidia::Decoder decoder(kernel);
  const Bytecode bytecode = Assembler(kernel, launch, settings, decoder).assemble();
  Run state{kernel, bytecode, launch, settings};
  nvidia::MachineModel model(state, decoder.code());
  state.machine = &model;
  return schedule(state);
}

}  // namespace safecuda::emulator

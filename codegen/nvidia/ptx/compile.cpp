// From lowered kernels to PTX, by way of LLVM's NVPTX target.
#include <fmt/format.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>

#include "base/error.h"
#include "codegen/nvidia/instructions.h"
#include "codegen/nvidia/ptx/passes.h"
#include "codegen/nvidia/ptx/ptx.h"
#include "codegen/nvidia/ptx/ptx_emitter.h"
#include "ir/nvidia/remote_arrival.h"

namespace safecuda::codegen::emit {
namespace {

llvm::Triple triple() { return llvm::Triple("nvptx64-nvidia-cuda"); }

const llvm::Target& register_nvptx() {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  // Shared and local addresses are then 32 bits, and nothing merges again what widen_accesses has split.
  // These options are the only way to ask.
  for (const char* option : {"nvptx-short-ptr", "disable-nvptx-load-store-vectorizer"})
    llvm::cl::getRegisteredOptions().lookup(option)->addOccurrence(0, option, "true");
  llvm::install_fatal_error_handler(
      [](void*, const char* reason, bool) { throw InternalError(fmt::format("LLVM: {}", reason)); });
  std::string error;
  return *llvm::TargetRegistry::lookupTarget(triple(), error);
}

// The first version of PTX that has it, times ten, or 0 if every target's own has.
int version_of(const MachineInfo& info, const Target& target) {
  using enum Instruction;
  const Instruction instruction = info.instruction;
  if (instruction == BarrierArriveIn || (instruction == BarrierWait && info.count != 0))
    return kRemoteArrivalPtxVersion;
  if (instruction == MmaSync && is_float(info.element) && size_of(info.element) == 1) return 84;
  if (instruction == Wgmma && is_integer(info.element) && info.element != info.other) return 84;
  if (instruction == AtomicWide && info.atomic == AtomicKind::Add && target.has_wide_additions()) return 81;
  return instruction == CopyAsync ? 75 : 0;  // With a predicate.
}

std::unique_ptr<llvm::TargetMachine> machine_for(const Compilation& compilation) {
  const Target& target = compilation.target;
  static const llvm::Target& nvptx = register_nvptx();
  int version = target.ptx_version;
  for (const Function* kernel : compilation.kernels) {
    if (parameter_bytes(kernel->plan) > kShortParameterBytes) version = std::max(version, 81);
    walk(*kernel, kernel->body, [&](OpId id) {
      if (const auto* info = std::get_if<MachineInfo>(&(*kernel)[id].attribute))
        version = std::max(version, version_of(*info, target));
    });
  }
  return std::unique_ptr<llvm::TargetMachine>(
      nvptx.createTargetMachine(triple(), target.processor, fmt::format("+ptx{}", version), {}, std::nullopt,
                                std::nullopt, llvm::CodeGenOptLevel::Aggressive));
}

// ptxas cannot always give out registers around a call in a group that has given some up.
void inline_every_call(llvm::Module& module) {
  for (llvm::Function& function : module) {
    if (!function.hasInternalLinkage()) continue;
    function.removeFnAttr(llvm::Attribute::NoInline);
    function.addFnAttr(llvm::Attribute::AlwaysInline);
  }
}

}  // namespace

EmittedCode emit_ptx(const Compilation& compilation, Language language) {
  CodeModule code(machine_for(compilation));
  llvm::Module& module = code.module();
  std::vector<CompiledKernel> entries = mapped(
      compilation.kernels, [&](const Function* kernel) { return emit_entry(module, *kernel, compilation); });
  code.verify();
  if (llvm::any_of(module, [](const llvm::Function& f) { return f.getName().starts_with("__nv_"); }))
    code.link({libdevice_bitcode(), "libdevice"});
  const auto moves_registers = [](const Function* kernel) {
    return uses(*kernel, Instruction::LowerRegisters);
  };
  if (llvm::any_of(compilation.kernels, moves_registers)) inline_every_call(module);
  code.optimize("nvvm-reflect,",
                {release_floats, keep_choices, keep_approximations, keep_endless_loops, widen_accesses,
                 pair_halves, hoist_addresses, spell_accesses, widen_clearings});
  std::string text = code.text(language);
  return {language == Language::Llvm ? std::move(text) : keep_low_bits(text), std::move(entries)};
}

}  // namespace safecuda::codegen::emit

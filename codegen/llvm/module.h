// An LLVM module on its way to a target's assembly, and the passes of our own that any target may run on it.
#pragma once

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PassManager.h>
#include <llvm/Support/MemoryBufferRef.h>
#include <llvm/Target/TargetMachine.h>

#include "codegen/interfaces/backend.h"

namespace safecuda::codegen::emit {

using KernelPass = void(llvm::Function& kernel, llvm::FunctionAnalysisManager& analyses);

// It shares nothing with other compilations.
class CodeModule {
 public:
  explicit CodeModule(std::unique_ptr<llvm::TargetMachine> machine);

  llvm::Module& module() { return module_; }

  // In this order, once the kernels are in the module. `first` names LLVM passes, each with a comma after it.
  void verify();
  void link(llvm::MemoryBufferRef library);
  void optimize(const std::string& first, llvm::ArrayRef<KernelPass*> last);
  std::string text(Language language);

 private:
  std::string errors_;
  std::unique_ptr<llvm::TargetMachine> machine_;
  llvm::LLVMContext context_;
  llvm::Module module_;
};

// Runs before loops are unrolled with a remainder too, since that hides what their counters are multiples of.
KernelPass infer_alignment;

// Takes the dear half of a division out of the loops that do not change its divisor.
KernelPass share_reciprocals;

// Merges a thread's neighbouring accesses, once LLVM has unrolled the loops around them. It leaves relaxed
// atomic stores disguised as plain ones, and the back end must spell them out.
KernelPass widen_accesses;
bool is_disguised(const llvm::StoreInst& store);

// Clears local arrays by wide stores. It comes after disguised stores are spelled, as its own would pass for
// them.
KernelPass widen_clearings;

template <typename Kind>
std::vector<Kind*> all(llvm::Function& function) {
  std::vector<Kind*> found;
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    if (auto* match = llvm::dyn_cast<Kind>(&instruction)) found.push_back(match);
  }
  return found;
}

}  // namespace safecuda::codegen::emit

#include "codegen/llvm/module.h"

#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Passes/PassBuilder.h>

#include "base/error.h"

namespace safecuda::codegen::emit {
namespace {

// LLVM's own pipelines thread jumps and merge the tails of branches, which scatters a warp and breaks up runs
// of neighbouring accesses. They also spend most of their time on calls, and a kernel has none.
constexpr llvm::StringLiteral kSimplifying =
    "function(sroa,early-cse,simplifycfg),always-inline,globaldce,function("
    "sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,correlated-propagation,reassociate,"
    "loop-mssa(loop-instsimplify,loop-simplifycfg,loop-rotate,licm,simple-loop-unswitch),"
    "simplifycfg,instcombine<no-verify-fixpoint>,loop(indvars,loop-deletion,loop-unroll-full),"
    "sroa,gvn,sccp,bdce,instcombine<no-verify-fixpoint>,correlated-propagation,adce,dse,loop-mssa(licm),"
    "simplifycfg,infer-alignment)";
constexpr llvm::StringLiteral kUnrolling =
    "function(loop-unroll<O3>,"
    "sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,loop-mssa(licm),div-rem-pairs,simplifycfg,"
    "infer-alignment)";

// Keeps LLVM's errors, at which it would otherwise end the process, and drops its remarks.
struct ErrorLog : llvm::DiagnosticHandler {
  explicit ErrorLog(std::string& text) : stream(text) {}

  bool handleDiagnostics(const llvm::DiagnosticInfo& diagnostic) override {
    llvm::DiagnosticPrinterRawOStream printer(stream);
    if (diagnostic.getSeverity() == llvm::DS_Error) diagnostic.print(printer);
    return true;
  }

  llvm::raw_string_ostream stream;
};

std::vector<llvm::Function*> kernels_of(llvm::Module& module) {
  std::vector<llvm::Function*> kernels;
  for (llvm::Function& function : module) {
    if (!function.isDeclaration() && function.hasExternalLinkage()) kernels.push_back(&function);
  }
  return kernels;
}

}  // namespace

CodeModule::CodeModule(std::unique_ptr<llvm::TargetMachine> machine)
    : machine_(std::move(machine)), module_("safecuda", context_) {
  context_.setDiagnosticHandler(std::make_unique<ErrorLog>(errors_));
  module_.setTargetTriple(machine_->getTargetTriple());
  module_.setDataLayout(machine_->createDataLayout());
}

void CodeModule::verify() {
  llvm::raw_string_ostream problems(errors_);
  if (llvm::verifyModule(module_, &problems)) throw InternalError("LLVM: " + errors_);
}

void CodeModule::link(llvm::MemoryBufferRef library) {
  const std::string prefix = library.getBufferIdentifier().str() + ": ";
  const std::vector<llvm::Function*> kernels = kernels_of(module_);
  auto read = llvm::getLazyBitcodeModule(library, context_);
  if (!read) throw InternalError(prefix + llvm::toString(read.takeError()));
  (*read)->setTargetTriple(module_.getTargetTriple());
  (*read)->setDataLayout(module_.getDataLayout());
  if (llvm::Linker::linkModules(module_, std::move(*read), llvm::Linker::LinkOnlyNeeded))
    throw InternalError(prefix + errors_);
  for (llvm::GlobalValue& global : module_.global_values()) {
    if (!global.isDeclaration() && !llvm::is_contained(kernels, &global))
      global.setLinkage(llvm::GlobalValue::InternalLinkage);
  }
}

void CodeModule::optimize(const std::string& first, llvm::ArrayRef<KernelPass*> last) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager calls;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(machine_.get());
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(calls);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);

  const auto run = [&](llvm::StringRef pipeline) {
    llvm::ModulePassManager passes;
    if (llvm::Error error = builder.parsePassPipeline(passes, pipeline))
      throw InternalError("LLVM: " + llvm::toString(std::move(error)));
    passes.run(module_, modules);
  };
  const auto on_kernels = [&](KernelPass* pass) {
    for (llvm::Function* kernel : kernels_of(module_)) pass(*kernel, functions);
  };
  run(first + kSimplifying.str());
  on_kernels(infer_alignment);
  on_kernels(share_reciprocals);
  run(kUnrolling);
  llvm::for_each(last, on_kernels);
}

std::string CodeModule::text(Language language) {
  llvm::SmallString<0> text;
  llvm::raw_svector_ostream stream(text);
  if (language == Language::Llvm) {
    stream << module_;
    return std::string(text);
  }
  llvm::legacy::PassManager passes;
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine_->getTargetIRAnalysis()));
  machine_->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::AssemblyFile);
  passes.run(module_);
  // Only a user's `asm` can be wrong in a way that LLVM reports and survives.
  if (!errors_.empty()) throw UsageError(errors_);
  return std::string(text);
}

}  // namespace safecuda::codegen::emit

// A kernel's function: its name, its parameters and attributes, and the order of its parts.
#include <llvm/ADT/StringExtras.h>

#include <algorithm>

#include "codegen/nvidia/instructions.h"
#include "codegen/nvidia/ptx/ptx.h"
#include "codegen/nvidia/ptx/ptx_emitter.h"
#include "ir/launch/facts.h"

namespace safecuda::codegen::emit {
namespace {

// "gemm<128, 256>" gives "gemm_128_256". Names that ptxas or this module reserves get a prefix.
std::string symbol_of(std::string_view name, const llvm::Module& module) {
  std::string symbol;
  for (const char c : name) {
    const char spelled = llvm::isAlnum(c) ? c : '_';
    if (spelled == c || !symbol.ends_with('_')) symbol += spelled;
  }
  if (name.ends_with('>')) symbol.pop_back();
  constexpr std::array<std::string_view, 5> kReserved = {"vprintf", "WARP_SZ", "A7", "function_name",
                                                         "inlined_at"};
  const bool is_plain =
      !symbol.empty() && llvm::isAlpha(symbol[0]) && std::ranges::count(kReserved, symbol) == 0;
  if (!is_plain) symbol = "kernel_" + symbol;
  while (module.getNamedValue(symbol) != nullptr) symbol += '_';
  return symbol;
}

void declare_function(PtxEmitter& e, const CompiledKernel& compiled) {
  const Plan& plan = e.kernel.plan;
  std::vector<llvm::Type*> types;
  std::vector<Value**> places;
  const auto add = [&](llvm::Type* type, Value*& place) {
    types.push_back(type);
    places.push_back(&place);
  };
  llvm::Type* address = e.getPtrTy(kGlobalSpace);
  e.parameters.resize(plan.parameters.size());
  for (const auto& [parameter, values] : llvm::zip(plan.parameters, e.parameters)) {
    values.resize(parameter.is_array() ? 1 : parameter.fields.size());
    for (size_t i = 0; i < values.size(); i++)
      add(parameter.is_array() ? address : e.memory_type_of(parameter.fields[i].type), values[i]);
  }
  if (compiled.reports_failures) add(address, e.failure);
  if (plan.state_bytes > 0) add(address, e.state);
  if (plan.grid.size() > 1) add(e.getInt32Ty(), e.flat);
  e.facts.resize(plan.facts.size());
  for (FactParameters& fact : e.facts) {
    add(address, fact.verdict);
    for (Value** number : {&fact.count, &fact.low, &fact.high}) add(e.getInt64Ty(), *number);
  }
  e.tensor_maps.resize(plan.tensor_maps.size());
  for (Value*& map : e.tensor_maps) add(e.getPtrTy(), map);

  e.function = llvm::Function::Create(llvm::FunctionType::get(e.getVoidTy(), types, false),
                                      llvm::GlobalValue::ExternalLinkage, compiled.symbol, e.module);
  for (const auto& [place, argument] : llvm::zip(places, e.function->args())) *place = &argument;
}

// Without these attributes a map would be copied to local memory, where TMA cannot read it.
void describe_tensor_map(PtxEmitter& e, llvm::Argument& map) {
  llvm::LLVMContext& context = e.getContext();
  map.addAttr(
      llvm::Attribute::getWithByValType(context, llvm::ArrayType::get(e.getInt8Ty(), kTensorMapBytes)));
  map.addAttr(llvm::Attribute::getWithAlignment(context, llvm::Align(kTensorMapBytes / 2)));
  map.addAttr(llvm::Attribute::get(context, "nvvm.grid_constant"));
}

// No parameter is `noalias`, which would let LLVM move its accesses across barriers.
void describe_function(PtxEmitter& e) {
  const Plan& plan = e.kernel.plan;
  e.function->setCallingConv(llvm::CallingConv::PTX_Kernel);
  e.function->setConvergent();
  e.function->setDoesNotThrow();
  e.function->addFnAttr("nvvm.reqntid", std::to_string(plan.threads));
  if (plan.max_registers) e.function->addFnAttr("nvvm.maxnreg", std::to_string(*plan.max_registers));
  // Otherwise ptxas may spill accumulators to make room for more blocks.
  if (uses(e.kernel, Instruction::MmaSync) || uses(e.kernel, Instruction::Wgmma))
    e.function->addFnAttr("nvvm.minctasm", "1");
  for (Value* map : e.tensor_maps) describe_tensor_map(e, *llvm::cast<llvm::Argument>(map));
  for (size_t i = 0; i < plan.parameters.size(); i++) {
    if (!plan.parameters[i].is_array()) continue;
    const bool is_wide = llvm::is_contained(e.aligned.bases, static_cast<int>(i));
    const llvm::Align alignment(is_wide ? kWideAccessBytes
                                        : std::max<int64_t>(plan.parameters[i].alignment, 1));
    llvm::cast<llvm::Argument>(e.parameters[i].front())
        ->addAttr(llvm::Attribute::getWithAlignment(e.getContext(), alignment));
  }
}

void prefetch_tensor_maps(PtxEmitter& e) {
  if (e.tensor_maps.empty()) return;
  e.when(e.CreateIsNull(thread_id(e)), [&] {
    for (Value* map : e.tensor_maps)
      create_ptx(e, AsmEffect::Hidden, e.getVoidTy(), "prefetch.tensormap [$0];",
                 {e.CreatePtrToInt(map, e.getInt64Ty())});
  });
}

}  // namespace

PtxEmitter::PtxEmitter(llvm::Module& module, const Function& kernel, const Compilation& compilation)
    : Emitter(module, kernel, compilation.variant),
      target(compilation.target),
      barriers(plan_barriers(kernel)),
      launch_wait(find_launch_wait(kernel)) {
  // The previous kernel may still write any array, and a load called constant can move above the wait.
  if (launch_wait) written.assign(written.size(), true);
  walk(kernel, kernel.body, [&](OpId id) {
    if (!is_instruction(kernel[id], Instruction::TensorStore)) return;
    const TensorMap& map = kernel.plan.tensor_maps[kernel[id].info<MachineInfo>().map];
    written[storage_under(kernel, map.array).index] = true;
  });
}

CompiledKernel emit_entry(llvm::Module& module, const Function& kernel, const Compilation& compilation) {
  PtxEmitter e(module, kernel, compilation);
  // ptxas widens shared accesses, and the hardware a narrow atomic, into the padding after an array.
  CompiledKernel compiled{
      .symbol = symbol_of(kernel.name, module),
      .shared_bytes = round_up(e.barriers.shared_bytes, kWideAccessBytes),
      .reports_failures = contains(kernel, kernel.body, OpKind::Check) || !kernel.plan.facts.empty(),
      .starts_early = static_cast<bool>(e.launch_wait)};
  declare_function(e, compiled);
  describe_function(e);
  begin_function(e, compilation.sources);
  obey_facts(e);
  prefetch_tensor_maps(e);
  initialize_barriers(e);
  emit_setup(e);
  find_block_index(e);
  emit_ops(e, kernel.body);
  report_failed_check(e);
  e.CreateRetVoid();
  return compiled;
}

int64_t parameter_bytes(const Plan& plan) {
  constexpr int64_t kHiddenParameterBytes = 64;
  int64_t bytes = 0;
  const auto add = [&](Type type) { bytes = round_up(bytes, size_of(type)) + size_of(type); };
  for (const Parameter& parameter : plan.parameters) {
    if (parameter.is_array()) {
      add(Type::U64);
    } else {
      for (const Field& field : parameter.fields) add(field.type);
    }
  }
  bytes += kHiddenParameterBytes + std::ssize(plan.facts) * int64_t{sizeof(FactArguments)};
  // One more map's worth covers their alignment.
  return plan.tensor_maps.empty() ? bytes : bytes + (std::ssize(plan.tensor_maps) + 1) * kTensorMapBytes;
}

}  // namespace safecuda::codegen::emit

#include <fmt/format.h>

#include <map>

#include "base/error.h"
#include "codegen/nvidia/ptx/inline_ptx.h"
#include "codegen/nvidia/ptx/passes.h"

namespace safecuda::codegen::emit {
namespace {

// The registers through which one PTX instruction moves a value. Each holds whole elements, since only the
// parts of a vector are atomic.
struct AccessRegisters {
  llvm::Type* type;
  llvm::Align alignment;
  unsigned bits = type->getPrimitiveSizeInBits();
  unsigned part_bits = std::min(bits, std::max(type->getScalarSizeInBits(), 32U));

  bool fits() const {
    return llvm::isPowerOf2_32(bits) && bits >= 8 && part_bits <= 64 &&
           bits <= 8 * std::min<uint64_t>(alignment.value(), kWideAccessBytes);
  }
  unsigned count() const { return bits / part_bits; }
  llvm::Type* part() const { return llvm::Type::getIntNTy(type->getContext(), part_bits); }
  llvm::Type* parts() const { return llvm::FixedVectorType::get(part(), count()); }
  llvm::Type* holder() const { return llvm::Type::getIntNTy(type->getContext(), std::max(part_bits, 16U)); }

  std::string suffix() const {
    return count() == 1 ? fmt::format(".b{}", bits) : fmt::format(".v{}.b{}", count(), part_bits);
  }
};

void spell_store(llvm::StoreInst* store, const std::string& instruction, const AccessRegisters& registers) {
  llvm::IRBuilder<> builder(store);
  const bool is_shared = store->getPointerAddressSpace() == kSharedSpace;
  AsmOperands ptx(builder);
  ptx.input(builder.CreatePtrToInt(store->getPointerOperand(), builder.getIntNTy(is_shared ? 32 : 64)));
  Value* parts = builder.CreateBitCast(store->getValueOperand(), registers.parts());
  Values held;
  for (unsigned i = 0; i < registers.count(); i++)
    held.push_back(builder.CreateZExt(builder.CreateExtractElement(parts, i), registers.holder()));
  const std::string list = held.size() == 1 ? ptx.input(held.front()) : ptx.inputs(held);
  ptx.run(AsmEffect::Ordered, fmt::format("{}{} [$0], {};", instruction, registers.suffix(), list));
  store->eraseFromParent();
}

void finish_store(llvm::StoreInst* store) {
  const AccessRegisters registers{store->getValueOperand()->getType(), store->getAlign()};
  const unsigned space = store->getPointerAddressSpace();
  if (is_disguised(*store) && (space == kGlobalSpace || space == kSharedSpace)) {
    if (!registers.fits()) throw InternalError("atomic stores merged into one that no instruction makes");
    spell_store(store, space == kSharedSpace ? "st.relaxed.cta.shared" : "st.relaxed.gpu.global", registers);
  } else if (store->hasMetadata(llvm::LLVMContext::MD_nontemporal) && registers.fits()) {
    spell_store(store, "st.global.cs", registers);
  }
}

void finish_load(llvm::LoadInst* load) {
  const AccessRegisters registers{load->getType(), load->getAlign()};
  if (!load->hasMetadata(llvm::LLVMContext::MD_nontemporal) || !registers.fits()) return;
  llvm::IRBuilder<> builder(load);
  const bool is_invariant = load->hasMetadata(llvm::LLVMContext::MD_invariant_load);
  const unsigned count = registers.count();
  AsmOperands ptx(builder);
  const std::string list =
      count == 1 ? ptx.output(registers.holder()) : ptx.outputs(count, registers.holder());
  const std::string address = ptx.input(load->getPointerOperand());
  const Values held = ptx.run(is_invariant ? AsmEffect::Hidden : AsmEffect::Ordered,
                              fmt::format("ld.global.cs{}{} {}, [{}];", is_invariant ? ".nc" : "",
                                          registers.suffix(), list, address));
  Value* parts = llvm::PoisonValue::get(registers.parts());
  for (unsigned i = 0; i < count; i++)
    parts = builder.CreateInsertElement(parts, builder.CreateTrunc(held[i], registers.part()), i);
  load->replaceAllUsesWith(builder.CreateBitCast(parts, load->getType()));
  load->eraseFromParent();
}

// Null if `red` has no such form.
const char* reduction_for(const llvm::AtomicRMWInst& atomic) {
  using Rmw = llvm::AtomicRMWInst;
  const llvm::Type* type = atomic.getType();
  if (atomic.getOperation() == Rmw::FAdd) return type->isFloatTy() || type->isDoubleTy() ? "add.f" : nullptr;
  const std::map<Rmw::BinOp, const char*> forms = {
      {Rmw::Add, "add.u"}, {Rmw::And, "and.b"}, {Rmw::Or, "or.b"},    {Rmw::Xor, "xor.b"},
      {Rmw::Min, "min.s"}, {Rmw::Max, "max.s"}, {Rmw::UMin, "min.u"}, {Rmw::UMax, "max.u"}};
  return type->getScalarSizeInBits() >= 32 && forms.contains(atomic.getOperation())
             ? forms.at(atomic.getOperation())
             : nullptr;
}

void finish_atomic(llvm::AtomicRMWInst* atomic) {
  const char* form = reduction_for(*atomic);
  if (form == nullptr || !atomic->use_empty() || atomic->getPointerAddressSpace() != kGlobalSpace) return;
  llvm::IRBuilder<> builder(atomic);
  create_ptx(
      builder, AsmEffect::Ordered, builder.getVoidTy(),
      fmt::format("red.relaxed.gpu.global.{}{} [$0], $1;", form, atomic->getType()->getScalarSizeInBits()),
      {atomic->getPointerOperand(), atomic->getValOperand()});
  atomic->eraseFromParent();
}

}  // namespace

void spell_accesses(llvm::Function& function, llvm::FunctionAnalysisManager& /*analyses*/) {
  for (llvm::StoreInst* store : all<llvm::StoreInst>(function)) finish_store(store);
  for (llvm::LoadInst* load : all<llvm::LoadInst>(function)) finish_load(load);
  // A `red` reads nothing, so a fence after it would acquire nothing.
  if (!all<llvm::FenceInst>(function).empty()) return;
  for (llvm::AtomicRMWInst* atomic : all<llvm::AtomicRMWInst>(function)) finish_atomic(atomic);
}

}  // namespace safecuda::codegen::emit

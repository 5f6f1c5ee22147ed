// Merges a thread's neighbouring accesses, and keeps merged loads inside their arrays.
//
// LLVM's vectorizer fills the gaps of a run of loads, and extends three neighbours to four, since an aligned
// access cannot fault. It masks the lanes that it adds, but the GPU reads them all the same.
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Vectorize/LoadStoreVectorizer.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "codegen/analysis/boxes.h"
#include "codegen/llvm/alignment.h"
#include "codegen/llvm/emitter.h"
#include "codegen/llvm/module.h"

namespace safecuda::codegen::emit {
namespace {

constexpr llvm::StringLiteral kFootprints = "safecuda.footprints";

struct Footprint {
  int64_t unit = 1;       // An aligned piece of this many bytes lies inside whole, or not at all.
  bool is_dense = false;  // All that lies between two of its bytes is its own.
};

Footprint footprint_of(const Function& kernel, const Op& storage) {
  const auto unit_of = [](int64_t bytes) { return std::gcd(bytes, int64_t{kWideAccessBytes}); };
  if (storage.kind != OpKind::Buffer) return {unit_of(storage.info<StorageInfo>().bytes), true};
  const Parameter& parameter = kernel.plan.parameters[storage.info<ParamRef>().parameter];
  Footprint footprint{unit_of(parameter.element_bytes), parameter.strides.empty()};
  if (!footprint.is_dense) return footprint;
  for (const Expression& extent : parameter.extents)
    footprint.unit = unit_of(footprint.unit * known_multiple(kernel, extent.value));
  return footprint;
}

// A load that has lost its scope, or has several, gets no credit.
Footprint footprint_of(const llvm::Instruction& load) {
  const llvm::MDNode* scopes = load.getMetadata(llvm::LLVMContext::MD_alias_scope);
  if (scopes == nullptr || scopes->getNumOperands() != 1) return {};
  for (const llvm::MDNode* entry : load.getModule()->getNamedMetadata(kFootprints)->operands()) {
    const auto number = [&](unsigned i) {
      return llvm::mdconst::extract<llvm::ConstantInt>(entry->getOperand(i))->getSExtValue();
    };
    if (entry->getOperand(0).get() == scopes->getOperand(0).get()) return {number(1), number(2) != 0};
  }
  return {};
}

// A load of a vector, and the lanes that the program reads. LLVM reads a power of two of lanes.
struct PartialLoad {
  llvm::Instruction* load;
  Value* address;
  llvm::Align alignment;
  llvm::FixedVectorType* type;
  std::vector<bool> wanted;

  unsigned lane_bytes() const { return type->getScalarSizeInBits() / 8; }
};

std::optional<PartialLoad> as_partial_load(llvm::Instruction& instruction) {
  auto* type = llvm::dyn_cast<llvm::FixedVectorType>(instruction.getType());
  if (type == nullptr) return std::nullopt;
  const unsigned lanes = type->getNumElements();
  std::vector<bool> wanted(llvm::PowerOf2Ceil(lanes));
  std::fill_n(wanted.begin(), lanes, true);
  if (auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction); load != nullptr && !wanted.back())
    return PartialLoad{load, load->getPointerOperand(), load->getAlign(), type, std::move(wanted)};
  auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
  if (call == nullptr || call->getIntrinsicID() != llvm::Intrinsic::masked_load) return std::nullopt;
  const auto* mask = llvm::cast<llvm::Constant>(call->getArgOperand(1));
  for (unsigned lane = 0; lane < lanes; lane++) wanted[lane] = mask->getAggregateElement(lane)->isOneValue();
  return PartialLoad{call, call->getArgOperand(0), call->getParamAlign(0).valueOrOne(), type,
                     std::move(wanted)};
}

bool stays_inside(const PartialLoad& load) {
  // Local arrays are padded to whole wide accesses.
  if (load.address->getType()->getPointerAddressSpace() == 0) return true;
  const Footprint footprint = footprint_of(*load.load);
  const auto bytes = static_cast<int64_t>(load.wanted.size()) * load.lane_bytes();
  return (footprint.unit >= bytes && load.alignment >= static_cast<uint64_t>(bytes)) ||
         (footprint.is_dense && load.wanted.front() && load.wanted.back());
}

// Into the widest aligned runs of wanted lanes.
void split_load(const PartialLoad& load) {
  llvm::IRBuilder<> builder(load.load);
  Value* whole = llvm::PoisonValue::get(load.type);
  for (size_t first = 0, count = 1; first < load.wanted.size(); first += std::exchange(count, 1)) {
    if (!load.wanted[first]) continue;
    const auto is_run = [&](size_t size) {
      const auto start = load.wanted.begin() + static_cast<ptrdiff_t>(first);
      return first % size == 0 && size <= load.wanted.size() &&
             std::all_of(start, start + static_cast<ptrdiff_t>(size), std::identity());
    };
    while (is_run(2 * count)) count *= 2;
    llvm::Type* lane = load.type->getElementType();
    llvm::LoadInst* piece =
        builder.CreateAlignedLoad(count == 1 ? lane : llvm::FixedVectorType::get(lane, count),
                                  builder.CreateConstGEP1_64(lane, load.address, first),
                                  llvm::commonAlignment(load.alignment, first * load.lane_bytes()));
    piece->copyMetadata(*load.load);
    for (size_t i = 0; i < count; i++)
      whole = builder.CreateInsertElement(whole, count == 1 ? piece : builder.CreateExtractElement(piece, i),
                                          first + i);
  }
  load.load->replaceAllUsesWith(whole);
  load.load->eraseFromParent();
}

// The vectorizer merges only plain stores, so relaxed ones pass as plain. The truly plain ones get a mark,
// which a merged store keeps only if all its parts had it. One type tag for all says nothing about aliasing.
constexpr unsigned kPlainMark = llvm::LLVMContext::MD_tbaa;

void disguise_relaxed_stores(llvm::Function& function) {
  llvm::MDBuilder builder(function.getContext());
  llvm::MDNode* type = builder.createTBAAScalarTypeNode("plain", builder.createTBAARoot("safecuda"));
  llvm::MDNode* mark = builder.createTBAAStructTagNode(type, type, 0);
  for (llvm::StoreInst* store : all<llvm::StoreInst>(function)) {
    if (store->getOrdering() == llvm::AtomicOrdering::Monotonic) {
      store->setAtomic(llvm::AtomicOrdering::NotAtomic);
    } else {
      store->setMetadata(kPlainMark, mark);
    }
  }
}

}  // namespace

void record_footprint(Emitter& e, const Op& storage, llvm::MDNode* scope) {
  const Footprint footprint = footprint_of(e.kernel, storage);
  e.module.getOrInsertNamedMetadata(kFootprints)
      ->addOperand(
          llvm::MDNode::get(e.getContext(), {scope, llvm::ValueAsMetadata::get(e.getInt64(footprint.unit)),
                                             llvm::ValueAsMetadata::get(e.getInt1(footprint.is_dense))}));
}

void widen_accesses(llvm::Function& function, llvm::FunctionAnalysisManager& analyses) {
  infer_alignment(function, analyses);
  disguise_relaxed_stores(function);
  // Where two runs of stores alternate and may meet, the first can merge only once the second has.
  for (int round = 0; round < 2; round++) {
    ResidueAliases residues(function);
    analyses.getResult<llvm::AAManager>(function).addAAResult(residues);
    const bool is_settled = llvm::LoadStoreVectorizerPass().run(function, analyses).areAllPreserved();
    analyses.clear(function, function.getName());  // The aliases among them, which refer to `residues`.
    if (is_settled) break;
  }
  for (llvm::Instruction* instruction : all<llvm::Instruction>(function)) {
    const std::optional<PartialLoad> load = as_partial_load(*instruction);
    if (load && !stays_inside(*load)) split_load(*load);
  }
}

bool is_disguised(const llvm::StoreInst& store) { return !store.hasMetadata(kPlainMark); }

// LLVM would clear a local array that stayed in memory one byte at a time.
void widen_clearings(llvm::Function& function, llvm::FunctionAnalysisManager& /*analyses*/) {
  for (llvm::MemSetInst* clearing : all<llvm::MemSetInst>(function)) {
    const auto* bytes = llvm::dyn_cast<llvm::ConstantInt>(clearing->getLength());
    const llvm::Align alignment(kWideAccessBytes);
    if (bytes == nullptr || bytes->isZero() || !llvm::isAligned(alignment, bytes->getZExtValue()) ||
        clearing->getDestAlign().valueOrOne() < alignment)
      continue;
    llvm::IRBuilder<> builder(clearing);
    Value* chunk = builder.CreateVectorSplat(kWideAccessBytes, clearing->getValue());
    Value* count = builder.getInt32(bytes->getZExtValue() / kWideAccessBytes);
    const auto [body, index] = llvm::SplitBlockAndInsertSimpleForLoop(count, clearing->getIterator());
    builder.SetInsertPoint(body);
    builder.CreateAlignedStore(chunk, builder.CreateGEP(chunk->getType(), clearing->getDest(), index),
                               alignment);
    clearing->eraseFromParent();
  }
}

}  // namespace safecuda::codegen::emit

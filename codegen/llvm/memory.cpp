// Storage, addresses, and the accesses through them.
#include <llvm/IR/MDBuilder.h>

#include "codegen/analysis/integers.h"
#include "codegen/llvm/emitter.h"

namespace safecuda::codegen::emit {
namespace {

Value* zeroed_local(Emitter& e, int64_t bytes) {
  const llvm::Align alignment(kWideAccessBytes);
  const uint64_t size = llvm::alignTo(bytes, alignment);
  llvm::AllocaInst* slot = e.new_slot(llvm::ArrayType::get(e.getInt8Ty(), size));
  slot->setAlignment(alignment);
  e.CreateMemSet(slot, e.getInt8(0), size, alignment);
  return slot;
}

// In global memory, since constant memory is slow where the lanes of a warp read different elements.
Value* stored_table(Emitter& e, const std::string& bytes) {
  llvm::GlobalVariable* table =
      e.CreateGlobalString(bytes, "__safecuda_table", kGlobalSpace, &e.module, false);
  table->setAlignment(llvm::Align(kWideAccessBytes));
  return table;
}

Value* base_of(Emitter& e, const Op& storage) {
  if (storage.kind == OpKind::Buffer) return e.parameters[storage.info<ParamRef>().parameter].front();
  const auto& info = storage.info<StorageInfo>();
  if (storage.kind == OpKind::State) return e.CreateConstGEP1_64(e.getInt8Ty(), e.state, info.offset);
  if (storage.kind == OpKind::Local)
    return info.table.empty() ? zeroed_local(e, info.bytes) : stored_table(e, info.table);
  return e.shared_address(e.CreateAdd(e.group.shared_start, e.getInt32(info.offset)));
}

// A stride that is not a constant, in a form that shows LLVM its alignment.
Value* pitch_of(Emitter& e, const ArrayParts& array, int dimension) {
  Value* stride = e.value(array.strides[dimension]);
  const Op& storage = e.kernel[array.storage];
  const bool is_wide =
      storage.kind == OpKind::Buffer && llvm::any_of(e.aligned.strides, [&](const auto& aligned) {
        return aligned.parameter == storage.info<ParamRef>().parameter && aligned.dimension == dimension;
      });
  return is_wide ? e.CreateAnd(stride, -kWideAccessBytes) : stride;
}

// Null if the access has no result.
Value* perform(Emitter& e, const Op& op, const AccessParts& parts) {
  Value* address = address_of(e, parts);
  if (op.kind == OpKind::Address)
    return e.CreatePtrToInt(e.CreateAddrSpaceCast(address, e.getPtrTy()), e.getInt64Ty());
  const Type element = e.kernel[parts.array].info<ArrayInfo>().element;
  const llvm::Align alignment(size_of(element));
  const Values values = mapped(parts.values, [&](OpId value) { return e.to_memory(e.value(value)); });
  if (op.kind == OpKind::Atomic) return e.from_memory(emit_atomic(e, op, address, values), element);
  if (op.kind == OpKind::Store) {
    describe_access(e, e.CreateAlignedStore(values[0], address, alignment), parts.storage,
                    op.info<AccessInfo>().streaming);
    return nullptr;
  }
  llvm::LoadInst* load = e.CreateAlignedLoad(e.memory_type_of(element), address, alignment);
  describe_access(e, load, parts.storage, op.info<AccessInfo>().streaming);
  return e.from_memory(load, element);
}

}  // namespace

// Adds first what stays the same in a loop, then its counters, then a constant. So the first part leaves the
// loop, and the trips of an unrolled one differ by constants, which is how neighbours are found.
Value* address_of(Emitter& e, const AccessParts& access) {
  const Op& array = e.kernel[access.array];
  const ArrayParts parts = array_parts(array);
  Value* address = e.storages.at(access.storage).base;
  llvm::Type* index = e.module.getDataLayout().getIndexType(address->getType());
  const auto advance = [&](Value* bytes) { address = e.CreateGEP(e.getInt8Ty(), address, bytes); };
  const auto amount = [&](Bits bits) { return e.CreateTrunc(e.getInt64(bits), index); };

  LinearForm offset{{}, static_cast<Bits>(array.info<ArrayInfo>().offset)};
  Values whole_rows;
  for (size_t d = 0; d < access.coordinates.size(); d++) {
    const OpId coordinate = access.coordinates[d];
    if (const std::optional<Scalar> stride = constant_of(e.kernel, parts.strides[d])) {
      offset.add(linear_form(e.kernel, coordinate, Expansion::Offsets), stride->bits);
    } else {
      const auto sum = sum_with_constant(e.kernel, coordinate);
      Value* pitch = pitch_of(e, parts, static_cast<int>(d));
      advance(e.CreateMul(e.value(sum ? sum->first : coordinate), pitch));
      if (sum) whole_rows.push_back(e.CreateMul(e.value(sum->second), pitch));
    }
  }
  for (const bool counters : {false, true}) {
    for (const auto& [term, bytes] : offset.terms) {
      if ((e.kernel[term].kind == OpKind::For) == counters)
        advance(e.CreateMul(e.extend(term, index), amount(bytes)));
    }
  }
  llvm::for_each(whole_rows, advance);
  if (offset.constant != 0) advance(amount(offset.constant));
  return address;
}

void describe_access(Emitter& e, llvm::Instruction* instruction, OpId storage_id, bool streaming) {
  using Context = llvm::LLVMContext;
  const StorageBase& storage = e.storages.at(storage_id);
  instruction->setMetadata(Context::MD_alias_scope, storage.scope);
  instruction->setMetadata(Context::MD_noalias, storage.disjoint);
  if (e.kernel[storage_id].kind != OpKind::Buffer) return;
  // No writable array overlaps another, so one that this kernel does not write does not change.
  if (!e.written[storage_id.index])
    instruction->setMetadata(Context::MD_invariant_load, llvm::MDNode::get(e.getContext(), {}));
  if (streaming) {
    instruction->setMetadata(Context::MD_nontemporal,
                             llvm::MDNode::get(e.getContext(), llvm::ValueAsMetadata::get(e.getInt32(1))));
  }
}

// Shared storages that follow one another may have the same bytes, so only those alive together are apart.
void declare_storage(Emitter& e, OpId id) {
  llvm::LLVMContext& context = e.getContext();
  const Op& op = e.kernel[id];
  if (op.kind == OpKind::Part) {
    StorageBase part = e.storages.at(part_parts(op).storage);
    part.base = e.CreateGEP(e.getInt8Ty(), part.base, e.value(part_parts(op).offset));
    e.storages[id] = part;
    return;
  }
  StorageBase& storage = e.storages[id] = {base_of(e, op)};
  // A brief use ends before its region does, so what is declared later may have its bytes.
  if (op.kind == OpKind::Local || (op.kind == OpKind::Shared && op.info<StorageInfo>().brief)) return;
  llvm::MDNode* scope = llvm::MDBuilder(context).createAnonymousAliasScope(e.alias_domain);
  storage.scope = llvm::MDNode::get(context, scope);
  storage.disjoint = llvm::MDNode::get(context, e.live_scopes);
  e.live_scopes.push_back(scope);
  record_footprint(e, op, scope);
}

void emit_accesses(Emitter& e, Operands accesses) {
  Value* guard = e.value(access_parts(e.kernel, e.kernel[accesses.front()]).guard);
  llvm::BasicBlock* skipping = e.GetInsertBlock();
  llvm::BasicBlock* performing = nullptr;
  e.when(guard, [&] {
    for (const OpId id : accesses) {
      const Op& op = e.kernel[id];
      if (op.span.file) e.SetCurrentDebugLocation(e.locate(op.span));
      e.value(id) = perform(e, op, access_parts(e.kernel, op));
    }
    performing = e.GetInsertBlock();
  });
  for (const OpId id : accesses) {
    const Type type = e.kernel[id].type;
    if (type == Type::Void || guard == e.getTrue()) continue;
    llvm::PHINode* result = e.CreatePHI(e.type_of(type), 2);
    result->addIncoming(e.constant({type, 0}), skipping);
    result->addIncoming(e.value(id), performing);
    e.value(id) = result;
  }
}

}  // namespace safecuda::codegen::emit

// The instructions that move several neighbours at once, and the words that hold them.
#include <algorithm>

#include "codegen/nvidia/ptx/ptx_emitter.h"

namespace safecuda::codegen::emit {
namespace {

// A wide access, as whole words or one short one.
struct WideAccess {
  PtxEmitter& e;
  const Op& op;
  AccessParts parts = access_parts(e.kernel, op);
  Type element = e.kernel[parts.array].info<ArrayInfo>().element;
  int bytes = op.info<MachineInfo>().count * size_of(element);
  Type word = bytes < kRegisterBytes ? Type::U16 : Type::U32;
  llvm::FixedVectorType* words = llvm::FixedVectorType::get(e.type_of(word), bytes / size_of(word));
  bool streaming = op.info<MachineInfo>().streaming;
  Value* guard = e.value(parts.guard);
  Value* address = address_of(e, parts);
  // A branch around each would keep a tile's loads from being in flight together.
  bool is_predicated = guard != e.getTrue() && e.kernel[parts.storage].kind == OpKind::Buffer;

  // What is stored, in words, or in whole elements where those are wider. Two conversions to a 16-bit type
  // then become one.
  Values pieces() const {
    const Values values = e.values_of(parts.values);
    const size_t each = std::clamp<size_t>(kRegisterBytes / size_of(element), 1, values.size());
    Values packed;
    for (size_t i = 0; i < values.size(); i += each)
      packed.push_back(
          pack(e, llvm::ArrayRef(values).slice(i, each), e.getIntNTy(8 * each * size_of(element))));
    return packed;
  }

  std::string form() const {
    return bytes > 4 ? fmt::format("v{}.b32", bytes / 4) : fmt::format("b{}", 8 * bytes);
  }
};

}  // namespace

Value* pack(Emitter& e, llvm::ArrayRef<Value*> values, llvm::Type* packed) {
  Value* vector =
      llvm::PoisonValue::get(llvm::FixedVectorType::get(e.to_memory(values[0])->getType(), values.size()));
  for (size_t i = 0; i < values.size(); i++)
    vector = e.CreateInsertElement(vector, e.to_memory(values[i]), i);
  return e.CreateBitCast(vector, packed);
}

Values unpack(Emitter& e, Value* packed, Type element) {
  const unsigned count = packed->getType()->getPrimitiveSizeInBits() / (8 * size_of(element));
  Value* vector = e.CreateBitCast(packed, llvm::FixedVectorType::get(e.memory_type_of(element), count));
  Values values;
  for (unsigned i = 0; i < count; i++)
    values.push_back(e.from_memory(e.CreateExtractElement(vector, i), element));
  return values;
}

Values emit_wide_load(PtxEmitter& e, const Op& op) {
  const WideAccess access{e, op};
  Value* zeros = llvm::Constant::getNullValue(access.words);
  if (!access.is_predicated) {
    const auto load = [&] {
      llvm::LoadInst* loaded = e.CreateAlignedLoad(access.words, access.address, llvm::Align(access.bytes));
      describe_access(e, loaded, access.parts.storage, access.streaming);
      return loaded;
    };
    return unpack(e, e.choose(access.guard, load, zeros), access.element);
  }
  AsmOperands ptx(e);
  const std::string words = ptx.updates(unpack(e, zeros, access.word));
  const std::string guard = ptx.input(access.guard);
  const std::string address = ptx.input(e.CreatePtrToInt(access.address, e.getInt64Ty()));
  const bool is_constant = !e.written[access.parts.storage.index];
  const Values loaded =
      ptx.run(is_constant ? AsmEffect::Hidden : AsmEffect::Ordered,
              fmt::format("@{} ld.global{}{}.{} {}, [{}];", guard, access.streaming ? ".cs" : "",
                          is_constant ? ".nc" : "", access.form(), words, address));
  return unpack(e, pack(e, loaded, access.words), access.element);
}

void emit_wide_store(PtxEmitter& e, const Op& op) {
  const WideAccess access{e, op};
  Value* vector = pack(e, access.pieces(), access.words);
  if (!access.is_predicated) {
    return e.when(access.guard, [&] {
      describe_access(e, e.CreateAlignedStore(vector, access.address, llvm::Align(access.bytes)),
                      access.parts.storage, access.streaming);
    });
  }
  AsmOperands ptx(e);
  ptx.input(access.guard);
  ptx.input(e.CreatePtrToInt(access.address, e.getInt64Ty()));
  ptx.run(AsmEffect::Ordered, fmt::format("@$0 st.global{}.{} [$1], {};", access.streaming ? ".cs" : "",
                                          access.form(), ptx.inputs(unpack(e, vector, access.word))));
}

// Each part of a vector is atomic by itself, so none may cut an element.
void emit_wide_atomic(PtxEmitter& e, const Op& op) {
  const WideAccess access{e, op};
  const bool adds = op.info<MachineInfo>().atomic == AtomicKind::Add;
  const bool is_shared = access.address->getType()->getPointerAddressSpace() == kSharedSpace;
  const Values pieces = access.pieces();
  const std::string vector = pieces.size() > 1 ? fmt::format(".v{}", pieces.size()) : "";
  const std::string instruction =
      !adds ? fmt::format("st.relaxed.{}{}.b{}", is_shared ? "cta.shared" : "gpu.global", vector,
                          pieces.front()->getType()->getIntegerBitWidth())
      : access.element == Type::F32 ? fmt::format("red.relaxed.gpu.global.add{}.f32", vector)
                                    : fmt::format("red.relaxed.gpu.global.add.noftz{}.{}x2", vector,
                                                  access.element == Type::F16 ? "f16" : "bf16");
  AsmOperands ptx(e);
  ptx.input(access.guard);
  ptx.input(e.CreatePtrToInt(access.address, e.getIntNTy(is_shared ? 32 : 64)));
  const std::string list = pieces.size() > 1 ? ptx.inputs(pieces) : ptx.input(pieces.front());
  ptx.run(AsmEffect::Ordered, fmt::format("@$0 {} [$1], {};", instruction, list));
}

}  // namespace safecuda::codegen::emit

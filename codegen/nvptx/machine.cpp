// The instructions of ir/nvidia/machine.def, as PTX.
#include "ir/nvidia/machine.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "codegen/nvptx/emitter.h"
#include "ir/nvidia/remote_arrival.h"

namespace safecuda::codegen::nvptx {

using ir::Instruction;
using ir::Type;

namespace {

const char* constraint_of(const llvm::Type* type) {
  if (type->isFloatTy()) return "f";
  return type->isIntegerTy(1) ? "b" : type->isIntegerTy(64) ? "l" : type->isIntegerTy(16) ? "h" : "r";
}

// The operands of one piece of PTX. Each is added as the text that names it, outputs first.
class Operands {
 public:
  explicit Operands(Emitter& e) : e_(e) {}

  std::string outputs(int count, llvm::Type* type) {
    std::vector<std::string> names;
    for (int i = 0; i < count; i++) names.push_back(output(type));
    return braced(names);
  }

  // Outputs that start as these values, in the same registers.
  std::string updates(llvm::ArrayRef<Value*> values) {
    std::vector<std::string> names;
    for (Value* value : values) {
      tied_.emplace_back(results_.size(), value);
      names.push_back(output(value->getType()));
    }
    return braced(names);
  }

  std::string input(Value* value) {
    inputs_.push_back(value);
    return add(constraint_of(value->getType()));
  }

  std::string inputs(llvm::ArrayRef<Value*> values) { return braced(names_of(values)); }

  std::vector<std::string> names_of(llvm::ArrayRef<Value*> values) {
    std::vector<std::string> names;
    for (Value* value : values) names.push_back(input(value));
    return names;
  }

  Values run(AsmEffect effect, const std::string& text) {
    for (const auto& [output, value] : tied_) {
      constraints_.push_back(std::to_string(output));
      inputs_.push_back(value);
    }
    llvm::Type* type = results_.empty()       ? e_.getVoidTy()
                       : results_.size() == 1 ? results_[0]
                                              : llvm::StructType::get(e_.getContext(), results_);
    Value* call = e_.ptx(effect, type, text, fmt::to_string(fmt::join(constraints_, ",")), inputs_);
    if (results_.size() == 1) return {call};
    Values values;
    for (unsigned i = 0; i < results_.size(); i++) values.push_back(e_.CreateExtractValue(call, i));
    return values;
  }

 private:
  static std::string braced(const std::vector<std::string>& names) {
    return fmt::format("{{{}}}", fmt::join(names, ", "));
  }

  std::string output(llvm::Type* type) {
    results_.push_back(type);
    return add(std::string("=") + constraint_of(type));
  }

  std::string add(std::string constraint) {
    constraints_.push_back(std::move(constraint));
    return fmt::format("${}", constraints_.size() - 1);
  }

  Emitter& e_;
  std::vector<llvm::Type*> results_;
  std::vector<std::pair<size_t, Value*>> tied_;
  std::vector<Value*> inputs_;
  std::vector<std::string> constraints_;
};

const char* matrix_type(Type type) {
  if (type == Type::F32) return "tf32";
  if (size_of(type) == 2) return type == Type::F16 ? "f16" : "bf16";
  if (is_float(type)) return type == Type::E4M3 ? "e4m3" : "e5m2";
  return type == Type::I8 ? "s8" : "u8";
}

class Translation {
 public:
  Translation(Emitter& e, const ir::Op& op) : e_(e), op_(op), info_(op.info<ir::MachineInfo>()), ptx_(e) {
    for (const ir::OpId operand : op.operands) values_.push_back(e.value(operand));
  }

  Values emit() {
    switch (info_.instruction) {
      case Instruction::Pack: return {pack(e_, values_, e_.getInt32Ty())};
      case Instruction::Unpack: return unpack(e_, values_[0], info_.element);
      case Instruction::LoadWide: return emit_wide_load(e_, op_);
      case Instruction::StoreWide: emit_wide_store(e_, op_); return {};
      case Instruction::LoadMatrix: return load_matrix();
      case Instruction::StoreMatrix: return store_matrix();
      case Instruction::MmaSync: return mma_sync();
      case Instruction::Misalignment: return {misalignment()};
      case Instruction::CopyAsync: return copy_async();
      case Instruction::CopyCommit: return ordered("cp.async.commit_group;");
      case Instruction::CopyWait: return ordered(fmt::format("cp.async.wait_group {};", info_.count));
      case Instruction::CopyArrive: return on_barrier("cp.async.mbarrier.arrive.noinc.shared.b64 [$0];");
      case Instruction::BarrierInit:
        return on_barrier(fmt::format("mbarrier.init.shared.b64 [$0], {};", info_.count));
      case Instruction::BarrierExpect:
        return on_barrier(fmt::format("mbarrier.expect_tx.shared.b64 [$0], {};", info_.count));
      case Instruction::BarrierArrive:
        return on_barrier(
            info_.count == 0 ? "mbarrier.arrive.shared.b64 _, [$0];"
                             : fmt::format("mbarrier.arrive.expect_tx.shared.b64 _, [$0], {};", info_.count));
      case Instruction::BarrierArriveIn:
        return on_barrier(fmt::format(
            "{{ .reg .b32 peer; mapa.shared::cluster.u32 peer, $0, $1; {}.shared::cluster.b64 _, [peer]; }}",
            ir::kRemoteArrival));
      case Instruction::BarrierWait: {
        const bool is_remote = info_.count != 0;
        const std::string_view wait = is_remote                    ? ir::kRemoteWait
                                      : e_.target.capability >= 90 ? "mbarrier.try_wait.parity"
                                                                   : "mbarrier.test_wait.parity";
        return on_barrier(
            fmt::format("{{ .reg .pred done; WAIT: {}.shared.b64 done, [$0], $1; @!done bra WAIT;{} }}", wait,
                        is_remote ? ir::kAfterRemoteWait : ""),
            AsmEffect::Collective);
      }
      case Instruction::FenceInit: return ordered("fence.mbarrier_init.release.cluster;");
      case Instruction::FenceProxy: return ordered("fence.proxy.async.shared::cta;");
      case Instruction::FenceGlobal: return ordered("fence.proxy.async.global;");
      case Instruction::Elect: ptx_.outputs(1, e_.getInt1Ty()); return together("elect.sync _|$0, -1;");
      case Instruction::TensorLoad: return tensor_load();
      case Instruction::TensorStore: return tensor_store();
      case Instruction::TensorCommit: return ordered("cp.async.bulk.commit_group;");
      case Instruction::TensorWaitRead:
        return ordered(fmt::format("cp.async.bulk.wait_group.read {};", info_.count));
      case Instruction::TensorWait: return ordered(fmt::format("cp.async.bulk.wait_group {};", info_.count));
      case Instruction::Descriptor: return {descriptor()};
      case Instruction::WgmmaFence: return holding_registers("wgmma.fence.sync.aligned;");
      case Instruction::Wgmma: return wgmma();
      case Instruction::WgmmaCommit: return together("wgmma.commit_group.sync.aligned;");
      case Instruction::WgmmaWait: return wgmma_wait();
      case Instruction::RaiseRegisters:
        return together(fmt::format("setmaxnreg.inc.sync.aligned.u32 {};", info_.count));
      case Instruction::LowerRegisters:
        return together(fmt::format("setmaxnreg.dec.sync.aligned.u32 {};", info_.count));
      case Instruction::NamedArrive: return named_barrier("arrive");
      case Instruction::NamedSync: return named_barrier("sync");
      case Instruction::ClusterSync:
        // While a kernel only prepares, it has nothing to publish but its mbarriers, which have their own
        // fence.
        return together(
            fmt::format("barrier.cluster.arrive{}; barrier.cluster.wait;", e_.launch_wait ? ".relaxed" : ""));
    }
    return {};
  }

 private:
  llvm::ArrayRef<Value*> values() const { return values_; }

  Value* address(size_t first) {
    return e_.CreateAdd(e_.CreatePtrToInt(e_.storages.at(op_.operands[first]).base, e_.getInt32Ty()),
                        values_[first + 1]);
  }

  Values ordered(const std::string& text) { return ptx_.run(AsmEffect::Ordered, text); }
  Values together(const std::string& text) { return ptx_.run(AsmEffect::Collective, text); }

  Values on_barrier(const std::string& text, AsmEffect effect = AsmEffect::Ordered) {
    ptx_.input(address(0));
    ptx_.names_of(values().drop_front(2));
    return ptx_.run(effect, text);
  }

  // `bar` promises that all who wait there run the same instruction. Those who take turns do, each under an
  // id of its own. The members of a team meet under a fixed id, each from its own code.
  Values named_barrier(std::string_view verb) {
    if (const auto* id = llvm::dyn_cast<llvm::ConstantInt>(values_[0]))
      return together(fmt::format("barrier.{} {}, {};", verb, id->getZExtValue(), info_.count));
    return together(fmt::format("bar.{} {}, {};", verb, ptx_.input(values_[0]), info_.count));
  }

  std::string matrix_form() const {
    return fmt::format("sync.aligned.m8n8.x{}{}.shared.b16", info_.count, info_.transposed ? ".trans" : "");
  }

  Values load_matrix() {
    const std::string words = ptx_.outputs(info_.count, e_.getInt32Ty());
    return together(fmt::format("ldmatrix.{} {}, [{}];", matrix_form(), words, ptx_.input(address(0))));
  }

  Values store_matrix() {
    const std::string row = ptx_.input(address(0));
    return together(
        fmt::format("stmatrix.{} [{}], {};", matrix_form(), row, ptx_.inputs(values().drop_front(2))));
  }

  int depth() const { return 32 / size_of(info_.element); }
  const char* sum_type() const { return is_float(info_.element) ? "f32" : "s32"; }
  std::string operand_types() const {
    return fmt::format("{}.{}.{}", sum_type(), matrix_type(info_.element), matrix_type(info_.other));
  }

  Values mma_sync() {
    const std::string sums = ptx_.outputs(4, values_.back()->getType());
    const std::string a = ptx_.inputs(values().take_front(4));
    const std::string b = ptx_.inputs(values().slice(4, 2));
    const std::string c = ptx_.inputs(values().take_back(4));
    return together(fmt::format("mma.sync.aligned.m16n8k{}.row.col.{}.{} {}, {}, {}, {};", depth(),
                                operand_types(), sum_type(), sums, a, b, c));
  }

  Value* misalignment() {
    Value* base = e_.storages.at(e_.kernel[op_.operands[0]].operands[0]).base;
    return e_.CreateAnd(e_.CreatePtrToInt(base, e_.getInt32Ty()), ir::kWideAccessBytes - 1);
  }

  Values copy_async() {
    const ir::AccessParts source = machine_access(e_.kernel, op_).value_or(ir::AccessParts{});
    Value* guard = e_.value(source.guard);
    // The last operand is the bytes to read, or else whether to read none.
    Value* bytes = values_[2] == e_.getInt32(info_.count)
                       ? e_.CreateNot(guard)
                       : e_.CreateSelect(guard, values_[2], e_.getInt32(0));
    ptx_.input(address(0));
    ptx_.input(e_.CreatePtrToInt(address_of(e_, source), e_.getInt64Ty()));
    const std::string size = bytes == e_.getFalse() ? "" : ", " + ptx_.input(bytes);
    // Only whole 16-byte copies can go around L1.
    return ordered(fmt::format("cp.async.{}.shared.global [$0], [$1], {}{};", info_.count == 16 ? "cg" : "ca",
                               info_.count, size));
  }

  // "[map, {coordinates}]", the innermost first.
  std::string tensor(llvm::ArrayRef<Value*> coordinates) {
    const std::string map =
        ptx_.input(e_.CreatePtrToInt(e_.arguments.tensor_maps[info_.map], e_.getInt64Ty()));
    return fmt::format("[{}, {}]", map, ptx_.inputs(Values(coordinates.rbegin(), coordinates.rend())));
  }

  Values tensor_load() {
    ptx_.input(address(0));
    ptx_.input(address(2));
    const std::string source = tensor(values().drop_front(4));
    const bool multicasts = info_.count != 0;
    const std::string mask = multicasts ? ", " + ptx_.input(e_.getInt16(info_.count)) : "";
    return ordered(fmt::format(
        "cp.async.bulk.tensor.{}d.shared::{}.global.mbarrier::complete_tx::bytes{} [$0], {}, [$1]{};",
        values_.size() - 4, e_.target.capability >= 120 && !multicasts ? "cta" : "cluster",
        multicasts ? ".multicast::cluster" : "", source, mask));
  }

  Values tensor_store() {
    ptx_.input(address(0));
    return ordered(fmt::format("cp.async.bulk.tensor.{}d.global.shared::cta.bulk_group {}, [$0];",
                               values_.size() - 2, tensor(values().drop_front(2))));
  }

  Value* descriptor() {
    constexpr int kAddressBits = 0x3ffff;
    Value* low = e_.CreateLShr(e_.CreateAnd(address(0), kAddressBits), 4);
    return e_.CreateOr(e_.to_bits(low, 64), info_.descriptor);
  }

  // LLVM sees no other link between a wgmma's registers and what orders them.
  Values holding_registers(const std::string& text) {
    ptx_.updates(values_);
    return together(text);
  }

  // ptxas would move a wait for sums up over the work that is meant to hide it. It moves nothing across a
  // profiler event, which has no other effect.
  Values wgmma_wait() {
    return holding_registers(fmt::format("{}wgmma.wait_group.sync.aligned {};",
                                         values_.empty() ? "" : "pmevent 0; ", info_.count));
  }

  Values wgmma() {
    const size_t sums = info_.count / 2;
    const bool a_is_shared = values_.size() == sums + 3;
    const llvm::ArrayRef<Value*> rest = values().drop_back(sums);
    const std::string d = rest.back() == e_.getFalse()
                              ? ptx_.outputs(info_.count / 2, values_.back()->getType())
                              : ptx_.updates(values().take_back(sums));
    const std::string a = a_is_shared ? ptx_.input(rest[0]) : ptx_.inputs(rest.take_front(4));
    const std::string b = ptx_.input(rest[rest.size() - 2]);
    const auto* known = llvm::dyn_cast<llvm::ConstantInt>(rest.back());
    const std::string adds =
        known != nullptr ? std::to_string(known->getZExtValue()) : ptx_.input(rest.back());
    std::string options = is_float(info_.element) ? ", 1, 1" : "";
    if (size_of(info_.element) == 2) {
      if (a_is_shared) options += fmt::format(", {:d}", info_.transposed);
      options += fmt::format(", {:d}", info_.other_transposed);
    }
    return together(fmt::format("wgmma.mma_async.sync.aligned.m64n{}k{}.{} {}, {}, {}, {}{};", info_.count,
                                depth(), operand_types(), d, a, b, adds, options));
  }

  Emitter& e_;
  const ir::Op& op_;
  const ir::MachineInfo& info_;
  Values values_;
  Operands ptx_;
};

// Words, or one short one.
llvm::Type* word_type(Emitter& e, int bytes) { return e.getIntNTy(8 * std::min(bytes, 4)); }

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

Values emit_machine(Emitter& e, const ir::Op& op) { return Translation(e, op).emit(); }

namespace {

// A wide access, as whole words.
struct WideAccess {
  WideAccess(Emitter& e, const ir::Op& op)
      : parts(machine_access(e.kernel, op).value_or(ir::AccessParts{})),
        element(e.kernel[parts.array].info<ir::ArrayInfo>().element),
        bytes(op.info<ir::MachineInfo>().count * size_of(element)),
        words(llvm::FixedVectorType::get(word_type(e, bytes), std::max(bytes / 4, 1))),
        streaming(op.info<ir::MachineInfo>().streaming),
        guard(e.value(parts.guard)),
        address(address_of(e, parts)),
        // A branch around each would keep a tile's loads from being in flight together.
        is_predicated(guard != e.getTrue() && e.kernel[parts.storage].kind == ir::OpKind::Buffer) {}

  std::string form() const {
    return bytes > 4 ? fmt::format("v{}.b32", bytes / 4) : fmt::format("b{}", 8 * bytes);
  }

  Values split(Emitter& e, Value* vector) const {
    Values values;
    for (unsigned i = 0; i < words->getNumElements(); i++)
      values.push_back(e.CreateExtractElement(vector, i));
    return values;
  }

  ir::AccessParts parts;
  Type element;
  int bytes;
  llvm::FixedVectorType* words;
  bool streaming;
  Value* guard;
  Value* address;
  bool is_predicated;
};

}  // namespace

Values emit_wide_load(Emitter& e, const ir::Op& op) {
  const WideAccess access(e, op);
  Value* zeros = llvm::Constant::getNullValue(access.words);
  if (!access.is_predicated) {
    const auto load = [&] {
      llvm::LoadInst* loaded = e.CreateAlignedLoad(access.words, access.address, llvm::Align(access.bytes));
      describe_access(e, loaded, access.parts.storage, access.streaming);
      return loaded;
    };
    return unpack(e, e.choose(access.guard, load, zeros), access.element);
  }
  Operands ptx(e);
  const std::string words = ptx.updates(access.split(e, zeros));
  const std::string guard = ptx.input(access.guard);
  const std::string address = ptx.input(e.CreatePtrToInt(access.address, e.getInt64Ty()));
  const bool is_constant = !e.written[access.parts.storage.index];
  const Values loaded =
      ptx.run(is_constant ? AsmEffect::Hidden : AsmEffect::Ordered,
              fmt::format("@{} ld.global{}{}.{} {}, [{}];", guard, access.streaming ? ".cs" : "",
                          is_constant ? ".nc" : "", access.form(), words, address));
  return unpack(e, pack(e, loaded, access.words), access.element);
}

void emit_wide_store(Emitter& e, const ir::Op& op) {
  const WideAccess access(e, op);
  Values values;
  for (const ir::OpId value : access.parts.values) values.push_back(e.value(value));
  // Word by word, so that two conversions to a 16-bit type become one.
  const size_t per_piece = std::clamp<size_t>(4 / size_of(access.element), 1, values.size());
  Values pieces;
  for (size_t i = 0; i < values.size(); i += per_piece) {
    pieces.push_back(pack(e, llvm::ArrayRef(values).slice(i, per_piece),
                          e.getIntNTy(8 * per_piece * size_of(access.element))));
  }
  Value* vector = pack(e, pieces, access.words);
  if (!access.is_predicated) {
    return e.when(access.guard, [&] {
      describe_access(e, e.CreateAlignedStore(vector, access.address, llvm::Align(access.bytes)),
                      access.parts.storage, access.streaming);
    });
  }
  Operands ptx(e);
  ptx.input(access.guard);
  ptx.input(e.CreatePtrToInt(access.address, e.getInt64Ty()));
  ptx.run(AsmEffect::Ordered, fmt::format("@$0 st.global{}.{} [$1], {};", access.streaming ? ".cs" : "",
                                          access.form(), ptx.inputs(access.split(e, vector))));
}

}  // namespace safecuda::codegen::nvptx

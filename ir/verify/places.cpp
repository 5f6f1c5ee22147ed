// The rules that depend on where an operation stands: its stage, its kind of function, and the regions around
// it.
#include <algorithm>
#include <set>

#include "ir/effects.h"
#include "ir/verify/rules.h"

namespace safecuda::ir {
namespace {

template <typename Info>
bool has(const Op& op, bool Info::* flag) {
  const auto* info = std::get_if<Info>(&op.attribute);
  return info != nullptr && info->*flag;
}

// Only the checker and lowering may say these things, since what follows them believes it.
bool states_a_fact(const Op& op) {
  const auto* storage = std::get_if<StorageInfo>(&op.attribute);
  const auto* array = std::get_if<ArrayInfo>(&op.attribute);
  return op.exact || op.range || op.layout != Layout{} || has(op, &CheckInfo::proved) ||
         has(op, &GapInfo::uniform) || has(op, &CopyInfo::multicast) || has(op, &PipelineInfo::may_lag) ||
         has(op, &ConsumeInfo::keeps_slot) || (array != nullptr && array->swizzle != 0) ||
         (storage != nullptr && (storage->start == Start::Overwritten || storage->brief));
}

// Whether the launcher computes it, and just as a device would.
bool suits_a_launcher(const Op& op) {
  if (op.kind == OpKind::Math) return is_reproducible(op.info<MathFunction>());
  return is_primitive(op.kind) || is_of(op.kind, OpClass::Input) || op.kind == OpKind::Admit ||
         op.kind == OpKind::Buffer || op.kind == OpKind::Array || op.kind == OpKind::Latch;
}

// Whether each register holds an element, and some register holds each.
bool covers_exactly(const Layout& layout, const Shape& shape) {
  std::vector<Digit> digits = layout.registers;
  digits.insert(digits.end(), layout.threads.begin(), layout.threads.end());
  std::ranges::sort(digits, {}, &Digit::step);
  std::vector<int64_t> reached(shape.size(), 1);
  for (const Digit& digit : digits) {
    if (digit.size < 1) return false;
    if (digit.axis == kCopies || digit.size == 1) continue;
    if (static_cast<size_t>(digit.axis) >= shape.size() || digit.step != reached[digit.axis]) return false;
    reached[digit.axis] *= digit.size;
  }
  return std::ranges::equal(reached, shape);
}

class Places {
 public:
  explicit Places(const Function& function) : function_(function), parents_(function.ops.size()) {}

  void verify() {
    const Plan& plan = function_.plan;
    expect(function_.stage != Stage::Source || (plan.tensor_maps.empty() && plan.reserved_barriers == 0),
           "only lowering may add that to a plan");
    verify_region(function_.setup, {}, {.is_setup = true});
    verify_region(function_.body, {}, {});
  }

 private:
  struct Around {
    bool is_setup = false;
    OpId element_code{};  // The Map or fold, if any.
    OpId sealed{};        // The innermost operation that no Exit may leave.
  };

  void expect(bool holds, std::string_view rule) const {
    if (!holds) throw Malformed(function_, current_, rule);
  }

  bool is_inside(OpId id, OpId outer) const {
    while (id && id != outer) id = parents_[id.index];
    return id == outer;
  }

  // How many threads of one block run it as a group.
  int threads_at(OpId id) const {
    while ((id = parents_[id.index])) {
      const auto* invoke = std::get_if<InvokeInfo>(&function_[id].attribute);
      if (invoke != nullptr && invoke->unit == Unit::Thread) return invoke->size;
    }
    return function_.plan.threads;
  }

  void verify_region(const Region& region, OpId parent, const Around& around) {
    for (const OpId id : region) {
      current_ = id;
      parents_[id.index] = parent;
      const Op& op = function_[id];
      expect(op.kind != OpKind::Yield || (parent == around.element_code && id == region.back()),
             "it does not end a tile's function");
      expect(op.kind != OpKind::Member || parents_[op.operand().index] == parent,
             "it stands apart from its fold");
      verify_op(op, around);
      // Lowering reorders and merges these by rules of its own, which the CPU device tests.
      if (function_.stage <= Stage::Checked) verify_for_proofs(op, region);

      Around inner = around;
      if (is_of(op.kind, OpClass::TileValue)) inner.element_code = id;
      if (is_of(op.kind, OpClass::TileValue, OpClass::Ring)) inner.sealed = id;
      for (const Region& nested : op.regions) verify_region(nested, id, inner);
    }
  }

  void verify_op(const Op& op, const Around& around) const {
    expect(around.is_setup || may_stand_in(op.kind, function_.stage),
           "it does not belong to the function's stage");
    expect(function_.stage != Stage::Lowered || !op.is_tile(), "a lowered function holds no tile");
    expect(function_.stage != Stage::Source || !states_a_fact(op), "it states what has yet to be proved");
    verify_device(op, around);
    if (op.kind == OpKind::Exit && around.sealed)
      expect(is_inside(op.info<ExitInfo>().target, around.sealed),
             "it leaves a tile's function or a slot's body");
    if (around.element_code) return verify_element_code(op, around.element_code);
    expect(!is_of(op.kind, OpClass::TilePart), "it stands outside a tile's function");
  }

  void verify_device(const Op& op, const Around& around) const {
    const OpKind kind = op.kind;
    if (around.is_setup) {
      expect(function_.kind == FunctionKind::Definition
                 ? !is_loop(kind) && !touches_memory(kind) && effect_of(kind) != Effect::Collective
                 : suits_a_launcher(op),
             "the launcher cannot run it");
    }
    const int64_t state = function_.plan.state_bytes;
    expect(kind != OpKind::Latch || (around.is_setup && function_.kind == FunctionKind::Kernel && state > 0 &&
                                     state % size_of(Type::I64) == 0),
           "it stands in the setup of a kernel whose state its rows can follow");
    if (function_.kind != FunctionKind::Host)
      return expect(kind != OpKind::Scratch && kind != OpKind::Launch, "only a host function may hold it");
    expect(!needs_threads(kind), "a host function cannot run it");
  }

  // It runs any number of times, in any thread, so nothing outside may see it run.
  void verify_element_code(const Op& op, OpId owner) const {
    const Op& tile = function_[owner];
    expect(effect_of(op.kind) != Effect::Collective && op.kind != OpKind::Shared &&
               op.kind != OpKind::State && !is_of(op.kind, OpClass::Escape) && !op.is_tile(),
           "a tile's function is one thread's scalar code");
    expect(op.kind != OpKind::Set || is_inside(op.operand(), owner),
           "a tile's function writes outside itself");
    for (const MemoryAccess& access : accesses_of(function_, op))
      expect(!access.may_write() || is_inside(access.storage, owner),
             "a tile's function writes outside itself");
    if (op.kind == OpKind::Coordinate) {
      expect(tile.kind == OpKind::Map && op.type == Type::I32 &&
                 static_cast<size_t>(op.info<Index>().value) < tile.shape.size(),
             "the tile has no such axis");
    } else if (op.kind == OpKind::Element) {
      const size_t index = static_cast<size_t>(op.info<Index>().value) / (tile.kind == OpKind::Map ? 1 : 2);
      expect(index < tile.operands.size() && op.type == function_[tile.operands[index]].type,
             "there is no such element");
    }
  }

  void verify_for_proofs(const Op& op, const Region& region) {
    verify_named_memory(op);
    if (function_.kind != FunctionKind::Definition) verify_holder(op);  // Its groups have no known size.
    for (const MemoryAccess& access : accesses_of(function_, op)) verify_access(op, access);
    const Op& parent = parents_[current_.index] ? function_[parents_[current_.index]] : op;
    if (op.kind == OpKind::Slot) {
      expect(is_of(parent.kind, OpClass::Ring) && parent.operands == op.operands &&
                 taken_.insert(parents_[current_.index]).second,
             "a body of its ring holds one slot, directly");
    } else if (op.kind == OpKind::Pipeline) {
      const auto& ring = op.info<PipelineInfo>();
      expect(ring.depth > 0 && ring.blocks > 0 && ring.slot_bytes >= 0 &&
                 ring.slot_bytes <= function_[op.operand()].info<StorageInfo>().bytes / ring.depth,
             "its slots do not fit its storage");
    } else if (op.kind == OpKind::Buffer) {
      expect(buffers_.insert(op.info<ParamRef>().parameter).second, "its parameter has a buffer already");
    } else if (op.kind == OpKind::Admit && function_.kind == FunctionKind::Kernel) {
      expect(&region == &function_.setup, "no launcher would enforce it");
    } else if (op.kind == OpKind::Invoke && op.info<InvokeInfo>().team != 0) {
      verify_member(op.info<InvokeInfo>(), region);
    } else if (const auto* storage = std::get_if<StorageInfo>(&op.attribute)) {
      verify_storage(op.kind, *storage);
    }
  }

  void verify_holder(const Op& op) const {
    for (const OpId id : op.operands)
      expect(!function_[id].is_tile() || threads_at(id) == threads_at(current_),
             "it uses a tile that another group holds");
    if (const auto* layout = std::get_if<Layout>(&op.attribute)) {
      expect(covers_exactly(*layout, (op.is_tile() ? op : function_[op.operand()]).shape) &&
                 count_of(layout->threads) == threads_at(current_),
             "its layout does not deal the tile out to the group");
    }
  }

  // Whatever an operation can reach, `accesses_of` must report, and reach by one name only.
  void verify_named_memory(const Op& op) {
    for (const OpId id : op.operands) {
      const OpKind named = function_[id].kind;
      if (!is_storage(named)) {
        expect(!is_memory(named) || touches_memory(op.kind) || op.kind == OpKind::Box,
               "its row does not account for the memory that it names");
      } else if (op.kind == OpKind::Pipeline) {
        expect(used_.insert(id).second && taken_.insert(id).second, "a ring's storage has no other use");
      } else {
        expect(op.kind == OpKind::Array || op.kind == OpKind::Launch, "it names storage, and not an array");
        expect(!taken_.contains(id), "a ring's storage has no other use");
        used_.insert(id);
      }
    }
    if (op.kind == OpKind::Box)
      expect(function_[box_parts(function_, op).storage].kind != OpKind::Local,
             "a group has no box in one thread's memory");
    if (op.kind == OpKind::Array && !table_of(function_, current_).empty()) {
      for (const OpId size : Operands(op.operands).subspan(1))
        expect(function_[size].kind == OpKind::Const, "a table's extents and strides are constants");
    }
  }

  void verify_access(const Op& op, const MemoryAccess& access) const {
    if (op.kind == OpKind::Launch) return;
    const auto* info = std::get_if<AccessInfo>(&op.attribute);
    if (access.mode == MemoryAccess::Mode::Any)
      return expect(is_unsafe(op), "only `unsafe` may take an address");
    const Op& storage = function_[access.storage];
    // A Definition's array may be any of its callers'.
    const bool needs_shared = function_.kind != FunctionKind::Definition &&
                              (op.kind == OpKind::Mma || (op.kind == OpKind::Copy && access.may_write()));
    expect(!needs_shared || storage.kind == OpKind::Shared || storage.kind == OpKind::Slot,
           "its box is not in shared memory");
    if (!access.may_write() ||
        (access.mode == MemoryAccess::Mode::Atomic && info->atomic == AtomicKind::Load))
      return;
    expect(storage.kind != OpKind::Buffer ||
               function_.plan.parameters[storage.info<ParamRef>().parameter].writable,
           "it writes a const parameter");
    expect(table_of(function_, access.array).empty(), "it writes a table of constants");
    expect(is_unsafe(op) || storage.kind != OpKind::Slot ||
               function_[parents_[access.storage.index]].kind == OpKind::Produce,
           "it writes a slot that it consumes");
  }

  void verify_storage(OpKind kind, const StorageInfo& info) {
    expect(info.padding >= 0 && info.padding <= info.bytes && info.alignment > 0, "it has no such size");
    expect(info.table.empty() || (kind == OpKind::Local && std::ssize(info.table) == info.bytes),
           "a table is a Local of its own size");
    if (kind != OpKind::State || function_.kind != FunctionKind::Kernel) return;
    const Plan& plan = function_.plan;
    expect(info.offset >= (plan.cooperative ? kGridBarrierBytes : 0) &&
               info.offset <= plan.state_bytes - info.bytes,
           "it lies outside the launch's state");
    for (const auto& [offset, bytes] : states_)
      expect(offset + bytes <= info.offset || info.offset + info.bytes <= offset,
             "it overlaps another state");
    states_.emplace_back(info.offset, info.bytes);
  }

  // The members of a team run side by side, so they follow one another and share no thread.
  void verify_member(const InvokeInfo& info, const Region& region) {
    bool is_adjacent = true;
    bool follows_one = false;
    for (auto id = std::ranges::find(region, current_); id-- != region.begin();) {
      const Op& op = function_[*id];
      const auto* other = std::get_if<InvokeInfo>(&op.attribute);
      if (other == nullptr || other->team != info.team) {
        is_adjacent &= effect_of(op.kind) == Effect::Pure || op.kind == OpKind::Get;
        continue;
      }
      expect(follows_one || is_adjacent, "something stands between the members of its team");
      expect(other->unit == info.unit && other->period == info.period &&
                 (other->offset + other->size <= info.offset || info.offset + info.size <= other->offset),
             "it shares threads with another member of its team");
      follows_one = true;
    }
    expect(teams_.insert(info.team).second || follows_one, "its team stands in two regions");
  }

  const Function& function_;
  OpId current_;
  std::vector<OpId> parents_;
  std::set<OpId> used_;   // Storage that something names.
  std::set<OpId> taken_;  // Storage that a ring has, and bodies that have a Slot.
  std::set<int> buffers_;
  std::set<int> teams_;
  std::vector<std::pair<int64_t, int64_t>> states_;
};

}  // namespace

void verify_places(const Function& function) { Places(function).verify(); }

}  // namespace safecuda::ir

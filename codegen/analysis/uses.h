// What a stretch of code does to memory, who uses a value, and where an operation stands.
#pragma once

#include <array>
#include <functional>
#include <set>
#include <unordered_map>

#include "codegen/analysis/vocabulary.h"

namespace safecuda::codegen {

using OpTest = std::function<bool(OpId)>;

// Whether the test holds for one of the operations, or for one inside them.
bool contains(const Function& kernel, Operands ops, const OpTest& test);
bool contains(const Function& kernel, OpId op, const OpTest& test);
bool contains(const Function& kernel, Operands ops, OpKind kind);

// By `accesses_of`: whether the operation itself touches, or may write, a storage that passes the test.
bool touches(const Function& kernel, OpId op, const OpTest& is_wanted);
bool writes(const Function& kernel, OpId op, const OpTest& is_wanted);

bool is_written(const Function& kernel, Operands ops, OpId storage);
// By the whole body, which a rewrite must ask before it starts.
std::set<OpId> written_storages(const Function& kernel);

// The blocks meet where such a Pipeline is declared, and again where its region ends.
bool is_cluster_ring(const Op& op);

// A Barrier, or an Arrive, which is one for the group that fills its row.
inline bool is_meeting(const Op& op) { return op.kind == OpKind::Barrier || op.kind == OpKind::Arrive; }

// Whether a program may count on it to order one thread's accesses against another's, so that no access may
// be moved across it or stay in flight over it. Only unsafe code may count on an atomic's order or on an Asm.
// A Produce or a Consume orders its slot and nothing else.
bool orders_memory(const Op& op);

// Whether a read of the storage may give other values at one place among the operations than at another.
bool may_change_during(const Function& kernel, Operands ops, OpId storage);

// Whether the region of a Map or a fold only computes: it cannot fail, loop or read memory, whatever it is
// given.
bool only_computes(const Function& kernel, const Op& op);

// The Exits in a region that go on outside it.
std::vector<OpId> exits_from(const Function& kernel, const Region& region);

// For each value of the body, the operations that use it, in program order and once for each use.
using Users = std::unordered_map<OpId, std::vector<OpId>>;
Users users_of(const Function& kernel);

// The Var of a Get or a Set. Nothing for any other operation.
inline OpId variable_of(const Op& op) {
  return op.kind == OpKind::Get ? op.operand() : op.kind == OpKind::Set ? set_parts(op).variable : OpId{};
}

// The same for two constants, positions or primitives that give the same value. `exact` is a part of it,
// because a later operation may be exact where an earlier one is not.
using ValueKey = std::array<Bits, 4>;
ValueKey value_key(const Op& op);

// What encloses each operation of the body, as it was when this was made.
class Nesting {
 public:
  explicit Nesting(Function& kernel);

  OpId parent(OpId op) const { return places_.at(op).parent; }  // None at the top.
  Region& region(OpId op) const { return *places_.at(op).region; }
  Operands after(OpId op) const;               // The rest of its region.
  std::vector<OpId> ancestors(OpId op) const;  // Innermost first.
  std::vector<OpId> loops(OpId op) const;      // Those of them that are loops.
  // The innermost Invoke of threads, if any.
  OpId scope(OpId op) const { return places_.at(op).scope; }
  std::vector<OpId> scopes(OpId op) const;  // All of those, outermost first.
  bool is_inside(OpId op, OpId outer) const;
  bool precedes(OpId a, OpId b) const { return places_.at(a).order < places_.at(b).order; }

 private:
  struct Place {
    OpId parent;
    OpId scope;
    Region* region = nullptr;
    size_t order = 0;
    bool is_loop = false;
  };

  void add(Function& kernel, Region& region, OpId parent, OpId scope);

  std::unordered_map<OpId, Place> places_;
};

}  // namespace safecuda::codegen

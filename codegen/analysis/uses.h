// Which memory an operation touches, and where an operation stands.
#pragma once

#include <functional>
#include <span>
#include <unordered_map>

#include "ir/function.h"

namespace safecuda::codegen {

using OpTest = std::function<bool(ir::OpId)>;

// Whether the test holds for one of the operations, or for one inside them.
bool contains(const ir::Function& kernel, std::span<const ir::OpId> ops, const OpTest& test);
bool contains(const ir::Function& kernel, ir::OpId op, const OpTest& test);

// Whether the operation itself reads or writes a storage for which the test holds.
bool touches(const ir::Function& kernel, const ir::Op& op, const OpTest& is_wanted);

// The storage that the operation itself writes, if any.
ir::OpId storage_written(const ir::Function& kernel, const ir::Op& op);

bool is_written(const ir::Function& kernel, std::span<const ir::OpId> ops, ir::OpId storage);

// The blocks meet where such a Pipeline is declared, and again where its region ends.
bool is_cluster_ring(const ir::Op& op);

// Whether a program may count on it to order one thread's accesses against another's, so that no access may
// be moved across it or stay in flight over it. Only unsafe code may count on an atomic's order or on an Asm.
// A Produce or a Consume orders its slot and nothing else.
bool orders_memory(const ir::Op& op);

// Whether a read of the storage may give other values at one place among the operations than at another.
bool may_change_during(const ir::Function& kernel, std::span<const ir::OpId> ops, ir::OpId storage);

// The Exits in a region that go on outside it.
std::vector<ir::OpId> exits_from(const ir::Function& kernel, const ir::Region& region);

// What encloses each operation of the body, as it was when this was made.
class Nesting {
 public:
  explicit Nesting(ir::Function& kernel);

  ir::OpId parent(ir::OpId op) const { return places_.at(op).parent; }  // None at the top.
  ir::Region& region(ir::OpId op) const { return *places_.at(op).region; }
  std::span<const ir::OpId> after(ir::OpId op) const;  // The rest of its region.
  std::vector<ir::OpId> ancestors(ir::OpId op) const;  // Innermost first.
  ir::OpId scope(ir::OpId op) const {
    return places_.at(op).scope;
  }  // The innermost Invoke of threads, if any.
  std::vector<ir::OpId> scopes(ir::OpId op) const;  // All of those, outermost first.
  bool is_inside(ir::OpId op, ir::OpId outer) const;
  bool precedes(ir::OpId a, ir::OpId b) const { return places_.at(a).order < places_.at(b).order; }

 private:
  struct Place {
    ir::OpId parent;
    ir::OpId scope;
    ir::Region* region = nullptr;
    size_t order = 0;
  };

  void add(ir::Function& kernel, ir::Region& region, ir::OpId parent, ir::OpId scope);

  std::unordered_map<ir::OpId, Place> places_;
};

}  // namespace safecuda::codegen

#include <algorithm>

#include "checker/prove/proofs.h"

namespace safecuda::checker {
namespace {

bool sees_contents(const Analysis& a, const Access& access) {
  return access.atomic ? a.function[access.at.op].info<ir::AccessInfo>().atomic != ir::AtomicKind::Store
                       : !access.writes;
}

// Nothing orders two atomics, so one cannot count on the other.
std::vector<const Access*> writes_for(const std::vector<const Access*>& accesses, const Access& read,
                                      const std::function<bool(const Access&)>& is_of_its_array) {
  std::vector<const Access*> writes;
  std::ranges::copy_if(accesses, std::back_inserter(writes), [&](const Access* write) {
    return write->writes && !(write->atomic && read.atomic) && is_of_its_array(*write);
  });
  return writes;
}

// Within one life of the storage, or one body that holds a slot.
bool follows_a_write(const Analysis& a, const Access& read, const std::vector<const Access*>& accesses) {
  const Demand demand{read.coordinates, read.at.condition, a.trace.facts_at(read.at.facts),
                      a.trace.declarations.at(read.slot ? read.slot : read.storage), &read.at};
  return is_met(a, demand,
                writes_for(accesses, read, [&](const Access& write) { return write.array == read.array; }));
}

// A consumer may get what any `produce` of the ring has filled, in any iteration.
bool is_always_produced(const Analysis& a, const Access& read, const std::vector<const Access*>& accesses) {
  const Apart apart{.iterations = true};
  // Each body has Arrays of its own.
  const auto layout_of = [&](ir::OpId array) {
    const auto& info = a.function[array].info<ir::ArrayInfo>();
    return std::tuple(info.offset, info.element,
                      a.trace.values_of(ir::array_parts(a.function[array]).strides));
  };
  return std::ranges::all_of(a.trace.slot_uses, [&](const SlotUse& use) {
    if (a.function[use.at.op].kind != ir::OpKind::Produce || use.ring != a.function[read.slot].operand())
      return true;
    Demand demand{{},
                  a.terms.all({use.at.condition, a.threads.second(read.at.condition, apart)}),
                  a.threads.facts(use.at, read.at, apart),
                  use.at.context};
    for (const Term coordinate : read.coordinates)
      demand.coordinates.push_back(a.threads.second(coordinate, apart));
    return is_met(a, demand, writes_for(accesses, read, [&](const Access& write) {
                    return use.holds(write.at) && layout_of(write.array) == layout_of(read.array);
                  }));
  });
}

bool is_consumed(const Analysis& a, const Access& read) {
  return read.slot && std::ranges::any_of(a.trace.slot_uses, [&](const SlotUse& use) {
           const ir::Op& op = a.function[use.at.op];
           return op.kind == ir::OpKind::Consume && std::ranges::count(op.body(), read.slot) > 0;
         });
}

bool is_written_before_read(const Analysis& a, const std::vector<const Access*>& accesses) {
  return std::ranges::all_of(accesses, [&](const Access* read) {
    if (!sees_contents(a, *read)) return true;
    return is_consumed(a, *read) ? is_always_produced(a, *read, accesses)
                                 : follows_a_write(a, *read, accesses);
  });
}

}  // namespace

std::set<ir::OpId> shared_to_clear(const Analysis& a) {
  std::set<ir::OpId> cleared;
  // How large a Definition's group is decides what it writes, so the question waits for its calls.
  if (a.function.kind == ir::FunctionKind::Definition) return cleared;
  std::map<ir::OpId, std::vector<const Access*>> accesses;
  for (const Access& access : a.trace.accesses) {
    if (!access.clears) accesses[access.storage].push_back(&access);
  }
  for (const auto& [declaration, after] : a.trace.clearings) {
    const ir::OpId storage = declaration.at.op;
    if (!a.trace.read_unsafely.contains(storage) && is_written_before_read(a, accesses[storage])) continue;
    cleared.insert(storage);
    require(a, claim::Plain::Converges, declaration.at, divergence(a, declaration));
  }
  return cleared;
}

}  // namespace safecuda::checker

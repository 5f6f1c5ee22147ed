#include <fmt/format.h>

#include <algorithm>

#include "checker/clearing/clearing.h"
#include "checker/clearing/coverage.h"
#include "checker/uniformity.h"
#include "ir/build/builder.h"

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
  const ir::OpId ring = a.function[read.slot].operands[0];
  const int64_t member = a.function[read.array].info<ir::ArrayInfo>().offset;
  return std::ranges::all_of(a.trace.turns, [&](const Turn& turn) {
    const ir::Op& op = a.function[turn.at.op];
    if (op.kind != ir::OpKind::Produce || op.operands[0] != ring) return true;
    Demand demand{{},
                  a.terms.all({turn.at.condition, a.threads.second(read.at.condition, apart)}),
                  a.threads.facts(turn.at, read.at, apart),
                  turn.at.context};
    for (const Term coordinate : read.coordinates)
      demand.coordinates.push_back(a.threads.second(coordinate, apart));
    return is_met(a, demand, writes_for(accesses, read, [&](const Access& write) {
                    return write.at.position > turn.at.position && write.at.position < turn.end &&
                           a.function[write.array].info<ir::ArrayInfo>().offset == member &&
                           write.coordinates.size() == read.coordinates.size();
                  }));
  });
}

bool is_consumed(const Analysis& a, const Access& read) {
  return read.slot && std::ranges::any_of(a.trace.turns, [&](const Turn& turn) {
           const ir::Op& op = a.function[turn.at.op];
           return op.kind == ir::OpKind::Consume && std::ranges::count(op.regions[0], read.slot) > 0;
         });
}

bool is_written_before_read(const Analysis& a, const std::vector<const Access*>& accesses) {
  return std::ranges::all_of(accesses, [&](const Access* read) {
    if (!sees_contents(a, *read)) return true;
    return is_consumed(a, *read) ? is_always_produced(a, *read, accesses)
                                 : follows_a_write(a, *read, accesses);
  });
}

void fence(const Analysis& a, ir::Region& region, const std::map<ir::OpId, const Collective*>& cleared) {
  ir::Builder builder(a.function, region);
  for (const ir::OpId id : std::exchange(region, {})) {
    const auto found = cleared.find(id);
    const auto add_barrier = [&] {
      const bool of_threads = found->second->group.unit == ir::Unit::Thread;
      builder.at(a.function[id].span);
      builder.add(
          ir::OpKind::Barrier, ir::Type::Void, {},
          ir::BarrierInfo{.reach = of_threads ? ir::BarrierReach::Group : ir::BarrierReach::Block,
                          .what = fmt::format("clearing `{}`", a.function[id].info<ir::StorageInfo>().name),
                          .for_clearing = true});
    };
    if (found != cleared.end() && !found->second->at.context->loops.empty()) add_barrier();
    region.push_back(id);
    if (found != cleared.end()) add_barrier();
    for (ir::Region& inner : a.function[id].regions) fence(a, inner, cleared);
  }
}

}  // namespace

void plan_shared_clearing(const Analysis& a) {
  std::map<ir::OpId, std::vector<const Access*>> accesses;
  for (const Access& access : a.trace.accesses) {
    if (!access.clears) accesses[access.storage].push_back(&access);
  }
  for (const Collective& declaration : a.trace.clearings) {
    const ir::OpId storage = declaration.at.op;
    auto& info = a.function[storage].info<ir::StorageInfo>();
    // How large a Definition's group is decides what it writes, so the question waits for its calls.
    if (a.function.kind == ir::FunctionKind::Definition ||
        (!a.trace.read_unsafely.contains(storage) && is_written_before_read(a, accesses[storage]))) {
      info.start = ir::Start::Overwritten;
      continue;
    }
    require_uniform(
        a, declaration,
        fmt::format("only part of its group may reach the declaration of `{}`, which must be cleared",
                    info.name),
        "a read may see that it starts as zero, so the whole group clears it: move it out of the condition, "
        "or write "
        "`= unwritten` after it");
  }
}

void fence_shared_clearing(const Analysis& a) {
  std::map<ir::OpId, const Collective*> cleared;
  for (const Collective& declaration : a.trace.clearings) {
    const Group& group = declaration.group;
    const bool is_alone = group.unit == ir::Unit::Thread ? a.terms.value_of(group.size) == Wide{1}
                                                         : a.function.plan.threads == 1;
    if (a.function[declaration.at.op].info<ir::StorageInfo>().start == ir::Start::Zero && !is_alone)
      cleared[declaration.at.op] = &declaration;
  }
  if (!cleared.empty()) fence(a, a.function.body, cleared);
}

}  // namespace safecuda::checker

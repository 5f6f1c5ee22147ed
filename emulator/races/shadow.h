// Finds races in one stretch of memory, by remembering who has touched each cell of it.
//
// A cell keeps its last plain write and, for each other kind of touch, enough accesses that whatever races
// with a forgotten one also races with a kept one. So a race is found under any schedule.
#pragma once

#include <array>
#include <optional>

#include "emulator/core/bytecode.h"
#include "emulator/races/order.h"

namespace safecuda::emulator {

// One access. With no time it is none, or else `who` is one more than the index of a crowd.
struct Stamp {
  Time time = 0;
  uint32_t who = 0;

  static constexpr int kThreadBits = 10;
  static constexpr size_t kMaxSites = size_t{1} << (32 - kThreadBits);

  bool operator==(const Stamp&) const = default;

  static Stamp of(Time time, uint32_t site, int thread) { return {time, site << kThreadBits | thread}; }
  int thread() const { return static_cast<int>(who & ((1 << kThreadBits) - 1)); }
  uint32_t site() const { return who >> kThreadBits; }
};

class Shadow {
 public:
  // Shared memory is only ever touched by its own block, and by finished ones whose place it took.
  Shadow(const Order& order, Space space, const Program& program)
      : order_(&order), space_(space), program_(&program) {}

  // Records an access of the running block, and gives an earlier one that it races with.
  std::optional<Stamp> touch(size_t cell, Touch touch, Stamp stamp);
  // As if nothing had touched these cells.
  void forget(size_t first, size_t count);

  // A kept access that conflicts with such a touch, and for which `passes` is false.
  template <typename Test>
  std::optional<Stamp> find_conflict(size_t cell, Touch touch, Test passes) {
    for (const Touch earlier : {Touch::Write, Touch::Read, Touch::AtomicRead, Touch::AtomicWrite}) {
      const Stamp* const entry = conflict(earlier, touch) ? find(earlier, cell) : nullptr;
      if (entry == nullptr) continue;
      const Crowd* const crowd = crowd_of(*entry);
      for (const Stamp stamp : crowd != nullptr ? std::span(crowd->stamps) : std::span(entry, 1)) {
        if (stamp.time != 0 && !passes(stamp)) return stamp;
      }
    }
    return std::nullopt;
  }

 private:
  static constexpr size_t kPageCells = 1024;
  using Page = std::array<Stamp, kPageCells>;

  // Accesses of one kind to one cell, oldest first: any number from one block, or two from different ones.
  struct Crowd {
    std::vector<Stamp> stamps;
    bool spans_blocks = false;
  };

  static bool conflict(Touch a, Touch b) {
    const auto is_either = [&](Touch touch) { return a == touch || b == touch; };
    return is_either(Touch::Write) || (is_either(Touch::Read) && is_either(Touch::AtomicWrite));
  }

  void forget(Touch touch, size_t cell);
  Stamp* find(Touch touch, size_t cell);
  Stamp& at(Touch touch, size_t cell);
  Crowd* crowd_of(Stamp entry) {
    return entry.time == 0 && entry.who != 0 ? &crowds_[entry.who - 1] : nullptr;
  }

  int threads_of(Stamp stamp) const { return program_->sites[stamp.site()].threads; }
  bool groups_are_ordered(Stamp earlier, Stamp later) const;
  void keep_last_of_each_thread(std::vector<Stamp>& stamps) const;

  Distance distance(Stamp stamp) const;
  bool precedes(Stamp earlier, Stamp later) const;
  std::optional<Stamp> unordered(Touch touch, size_t cell, Stamp later);
  void remember(Stamp& entry, Stamp stamp);
  void join(Crowd& crowd, Stamp stamp) const;

  const Order* order_;
  Space space_;
  const Program* program_;
  mutable std::pair<Stamp, Stamp> ordered_groups_;           // The last that were found so.
  std::array<std::vector<std::unique_ptr<Page>>, 4> pages_;  // For each Touch, made on first use.
  std::vector<Crowd> crowds_;
  std::vector<uint32_t> forgotten_crowds_;  // As `Stamp::who` names them.
};

}  // namespace safecuda::emulator

// Finds races in one stretch of memory, by remembering who has touched each cell of it.
//
// A cell keeps its last plain write and, for each other kind of access, enough accesses that whatever races
// with a forgotten one also races with a kept one. So a race is found under any schedule.
#pragma once

#include <array>
#include <optional>

#include "emulator/races/order.h"

namespace safecuda::emulator {

enum class Space : uint8_t { Global, Shared, Local };

// Two accesses conflict if one writes, unless both are atomic.
enum class AccessKind : uint8_t { Write, Read, AtomicRead, AtomicWrite };
inline constexpr std::array kAccessKinds = {AccessKind::Write, AccessKind::Read, AccessKind::AtomicRead,
                                            AccessKind::AtomicWrite};

// What a kernel's code says of how its accesses can be ordered.
struct Synchronization {
  std::vector<int> threads;          // For each site: any of so many may be the one that makes the access.
  bool has_narrow_barriers = false;  // Of less than a block.
  bool has_signals = false;          // See order.h. It implies the above.
  bool has_latches = false;          // Likewise.
};

// One access. With no time it is none, or else `who` is one more than the index of a Concurrent set.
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
  Shadow(const Order& order, Space space, const Synchronization& sync, int cell_shift)
      : order_(&order), space_(space), sync_(&sync), cell_shift_(cell_shift) {}

  // Records an access of the running block, and gives an earlier one that it races with.
  std::optional<Stamp> touch(int64_t address, int bytes, AccessKind kind, Stamp stamp);
  // As if nothing had touched these bytes.
  void forget(int64_t address, int64_t bytes);

  // Calls `visit(stamp, address of its cell)` for each kept access that conflicts with such an access.
  template <typename Visit>
  void for_each_conflict(int64_t address, int bytes, AccessKind kind, Visit visit) {
    for (int64_t cell = address >> cell_shift_; cell << cell_shift_ < address + bytes; cell++) {
      for (const AccessKind earlier : kAccessKinds) {
        const Stamp* const entry = conflict(earlier, kind) ? find(earlier, cell) : nullptr;
        if (entry == nullptr) continue;
        const Concurrent* const set = concurrent_of(*entry);
        for (const Stamp stamp : set != nullptr ? std::span(set->stamps) : std::span(entry, 1)) {
          if (stamp.time != 0) visit(stamp, cell << cell_shift_);
        }
      }
    }
  }

 private:
  static constexpr size_t kPageCells = 1024;
  using Page = std::array<Stamp, kPageCells>;

  // Accesses of one kind to one cell, oldest first: any number from one block, or two from different ones.
  // Where there are latches, any number from any.
  struct Concurrent {
    std::vector<Stamp> stamps;
    bool spans_blocks = false;
    size_t thinned_to = 1;
  };

  static bool conflict(AccessKind a, AccessKind b) {
    const auto is_either = [&](AccessKind kind) { return a == kind || b == kind; };
    return is_either(AccessKind::Write) ||
           (is_either(AccessKind::Read) && is_either(AccessKind::AtomicWrite));
  }

  void forget(AccessKind kind, size_t cell);
  Stamp* find(AccessKind kind, size_t cell);
  Stamp& at(AccessKind kind, size_t cell);
  Concurrent* concurrent_of(Stamp entry) {
    return entry.time == 0 && entry.who != 0 ? &sets_[entry.who - 1] : nullptr;
  }

  int threads_of(Stamp stamp) const { return sync_->threads[stamp.site()]; }
  bool groups_are_ordered(Stamp earlier, Stamp later) const;
  void keep_last_of_each_thread(std::vector<Stamp>& stamps) const;

  Distance distance(Stamp stamp) const;
  bool precedes(Stamp earlier, Stamp later) const;
  std::optional<Stamp> unordered(AccessKind kind, size_t cell, Stamp later);
  void remember(Stamp& entry, Stamp stamp);
  void join(Concurrent& set, Stamp stamp) const;
  void join_across_latches(Concurrent& set, Stamp stamp) const;

  const Order* order_;
  Space space_;
  const Synchronization* sync_;
  int cell_shift_;                                           // A cell is as large as the smallest element.
  mutable std::pair<Stamp, Stamp> ordered_groups_;           // The last that were found so.
  std::array<std::vector<std::unique_ptr<Page>>, 4> pages_;  // For each AccessKind, made on first use.
  std::vector<Concurrent> sets_;
  std::vector<uint32_t> forgotten_sets_;  // As `Stamp::who` names them.
};

}  // namespace safecuda::emulator

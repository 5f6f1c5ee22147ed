#include "emulator/races/shadow.h"

#include <algorithm>
#include <bitset>

#include "target/target.h"

namespace safecuda::emulator {

void Shadow::keep_last_of_each_thread(std::vector<Stamp>& stamps) const {
  std::bitset<kMaxBlockSize> seen;
  const auto kept = std::remove_if(stamps.rbegin(), stamps.rend(), [&](Stamp stamp) {
    if (threads_of(stamp) > 1) return false;
    const bool is_older = seen[stamp.thread()];
    seen.set(stamp.thread());
    return is_older;
  });
  stamps.erase(stamps.begin(), kept.base());
}

Stamp* Shadow::find(AccessKind kind, size_t cell) {
  const auto& pages = pages_[static_cast<size_t>(kind)];
  const size_t page = cell / kPageCells;
  return page < pages.size() && pages[page] ? &(*pages[page])[cell % kPageCells] : nullptr;
}

Stamp& Shadow::at(AccessKind kind, size_t cell) {
  if (Stamp* const entry = find(kind, cell)) return *entry;
  auto& pages = pages_[static_cast<size_t>(kind)];
  const size_t page = cell / kPageCells;
  if (page >= pages.size()) pages.resize(page + 1);
  pages[page] = std::make_unique<Page>();
  return (*pages[page])[cell % kPageCells];
}

Distance Shadow::distance(Stamp stamp) const {
  return space_ == Space::Shared ? Distance::Block : order_->distance(stamp.time);
}

bool Shadow::groups_are_ordered(Stamp earlier, Stamp later) const {
  const Distance apart = distance(earlier);
  if (order_->precedes_block(earlier.time, apart) || ordered_groups_ == std::pair(earlier, later))
    return true;
  for (int i = 0; i < threads_of(earlier); i++) {
    for (int j = 0; j < threads_of(later); j++) {
      if (!order_->precedes_thread(earlier.time, apart, earlier.thread() + i, later.thread() + j))
        return false;
    }
  }
  ordered_groups_ = {earlier, later};
  return true;
}

bool Shadow::precedes(Stamp earlier, Stamp later) const {
  if (threads_of(earlier) > 1 || threads_of(later) > 1) return groups_are_ordered(earlier, later);
  return order_->precedes_thread(earlier.time, distance(earlier), earlier.thread(), later.thread());
}

std::optional<Stamp> Shadow::unordered(AccessKind kind, size_t cell, Stamp later) {
  const Stamp* const entry = find(kind, cell);
  if (entry == nullptr) return std::nullopt;
  if (entry->time != 0) return precedes(*entry, later) ? std::nullopt : std::optional(*entry);
  if (const Concurrent* const set = concurrent_of(*entry)) {
    const Stamp last = set->stamps.back();
    if (!set->spans_blocks && order_->precedes_block(last.time, distance(last))) return std::nullopt;
    for (const Stamp earlier : set->stamps) {
      if (!precedes(earlier, later)) return earlier;
    }
  }
  return std::nullopt;
}

// An access that precedes the new one can be forgotten: what races with it races with the new one too.
void Shadow::remember(Stamp& entry, Stamp stamp) {
  if (Concurrent* const set = concurrent_of(entry)) return join(*set, stamp);
  if (entry.time == 0 || precedes(entry, stamp)) {
    entry = stamp;
    return;
  }
  if (forgotten_sets_.empty()) {
    sets_.emplace_back();
    forgotten_sets_.push_back(static_cast<uint32_t>(sets_.size()));
  }
  Concurrent& set = sets_[forgotten_sets_.back() - 1];
  set.stamps = {entry, stamp};
  set.spans_blocks = distance(entry) != Distance::Block;
  set.thinned_to = set.stamps.size();
  entry = {0, forgotten_sets_.back()};
  forgotten_sets_.pop_back();
}

// A latch may order any blocks and leave out any others, so no access can stand for one that it does not
// follow.
void Shadow::join_across_latches(Concurrent& set, Stamp stamp) const {
  set.spans_blocks = true;
  if (set.stamps.size() >= 2 * set.thinned_to) {
    std::erase_if(set.stamps, [&](Stamp earlier) { return precedes(earlier, stamp); });
    set.thinned_to = set.stamps.size() + 1;
  }
  set.stamps.push_back(stamp);
}

// Blocks, clusters and the grid nest, so two unordered accesses from different ones stand for any number:
// nothing follows both until a barrier that all the others precede too. Threads' groups do not nest.
void Shadow::join(Concurrent& set, Stamp stamp) const {
  if (sync_->has_latches && space_ == Space::Global) return join_across_latches(set, stamp);
  std::vector<Stamp>& stamps = set.stamps;
  const Stamp last = stamps.back();
  const Distance apart = distance(last);
  const bool all_precede = set.spans_blocks ? precedes(stamps.front(), stamp) && precedes(last, stamp)
                                            : order_->precedes_block(last.time, apart);
  if (all_precede) {
    stamps.assign(1, stamp);
    set.spans_blocks = false;
  } else if (set.spans_blocks) {
    if (distance(stamps.front()) == Distance::Grid) stamps.back() = stamp;
  } else if (apart != Distance::Block) {
    set = {{last, stamp}, true};
  } else if (threads_of(stamp) > 1) {
    std::erase_if(stamps, [&](Stamp old) {
      return old.thread() >= stamp.thread() &&
             old.thread() + threads_of(old) <= stamp.thread() + threads_of(stamp);
    });
    stamps.push_back(stamp);
  } else if (last.thread() == stamp.thread() && threads_of(last) == 1) {
    stamps.back() = stamp;
  } else if (sync_->has_narrow_barriers || stamps.size() < 2) {
    if (stamps.size() >= size_t{3} * kMaxBlockSize) keep_last_of_each_thread(stamps);
    stamps.push_back(stamp);
  }
}

void Shadow::forget(AccessKind kind, size_t cell) {
  Stamp* const entry = find(kind, cell);
  if (entry == nullptr) return;
  if (concurrent_of(*entry) != nullptr) forgotten_sets_.push_back(entry->who);
  *entry = {};
}

std::optional<Stamp> Shadow::touch(int64_t address, int bytes, AccessKind kind, Stamp stamp) {
  for (int64_t cell = address >> cell_shift_; cell << cell_shift_ < address + bytes; cell++) {
    for (const AccessKind earlier : kAccessKinds) {
      if (pages_[static_cast<size_t>(earlier)].empty() || !conflict(earlier, kind)) continue;
      if (const std::optional<Stamp> other = unordered(earlier, cell, stamp)) return other;
    }
    // Signals may stand in for every barrier of the block, so nothing else would thin the reads.
    if (kind == AccessKind::Write && sync_->has_signals) forget(AccessKind::Read, cell);
    remember(at(kind, cell), stamp);
  }
  return std::nullopt;
}

void Shadow::forget(int64_t address, int64_t bytes) {
  for (const AccessKind kind : kAccessKinds) {
    for (int64_t n = 0; n < bytes >> cell_shift_; n++) forget(kind, (address >> cell_shift_) + n);
  }
}

}  // namespace safecuda::emulator

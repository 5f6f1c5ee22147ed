#include "report/cost/traffic.h"

#include <numeric>

#include "base/numbers.h"

namespace safecuda::report {

using namespace ir;

namespace {

constexpr size_t kRecentAccesses = 8;
constexpr double kRecentBytes = 4096;  // What is used again so soon pushes nothing more out of a cache.
constexpr int kPicturesPerBlock = 8;   // Of one access.
constexpr int64_t kMaxPicturedThreads = 500'000;

// Once so many other bytes have passed through a cache. Its replacement is far from exact.
double chance_of_eviction(double bytes, double capacity) {
  return std::clamp((bytes / capacity - 0.6) / 1.4, 0.0, 1.0);
}

Bits mixed(Bits hash, Bits value) { return (std::rotl(hash, 23) ^ value) * 0x9e3779b97f4a7c15; }

Bits key_of(const BlockAccess& touch, Bits seed, int low_bits) {
  Bits key = mixed(seed + 1, touch.root.index);
  const Bits* const address = touch.address.bits.data();
  touch.threads.for_each([&](int thread) { key = mixed(key + thread, address[thread] >> low_bits); });
  return key;
}

// A warp's addresses, or some of them.
class Addresses {
 public:
  void add(Bits address) { items_[count_++] = address; }
  std::span<const Bits> all() const { return std::span(items_).first(count_); }

  // Keeps one address for each piece of that many bytes, and counts them.
  int coarsen(int bytes) {
    Bits* const first = items_.data();
    for (Bits* item = first; item != first + count_; item++) *item -= *item % bytes;
    if (!std::is_sorted(first, first + count_)) std::sort(first, first + count_);
    count_ = static_cast<int>(std::unique(first, first + count_) - first);
    return count_;
  }

 private:
  std::array<Bits, kWarpSize> items_{};
  int count_ = 0;
};

// Whether each lane that has a partner at that distance shares its address.
bool are_paired(const Bits* address, uint32_t lanes, int distance) {
  for (int lane = 0; lane < kWarpSize; lane++) {
    const int partner = lane ^ distance;
    if ((lanes >> lane & lanes >> partner & 1) != 0 && address[lane] != address[partner]) return false;
  }
  return true;
}

}  // namespace

std::pair<int, int> passes_of(const Bits* address, uint32_t lanes, int bytes, bool may_pair,
                              bool serializes) {
  const int words = std::max(bytes / kBankBytes, 1);
  const bool pairs =
      words > 1 && may_pair && (are_paired(address, lanes, 1) || are_paired(address, lanes, 2));
  const int together = kWarpSize / words * (pairs ? 2 : 1);
  int passes = 0;
  int parts = 0;
  for (int first = 0; first < kWarpSize; first += together) {
    Addresses part;
    for (int lane = first; lane < first + together; lane++) {
      if ((lanes >> lane & 1) != 0) part.add(address[lane]);
    }
    if (part.all().empty()) continue;
    if (!serializes) part.coarsen(words * kBankBytes);
    std::array<int, kBanks> waiting{};
    int most = 0;
    for (const Bits item : part.all()) most = std::max(most, ++waiting[item / kBankBytes % kBanks]);
    passes += most;
    parts++;
  }
  return {passes, parts};
}

void Traffic::begin_block(double weight) {
  block_weight_ = weight;
  held_.assign(1, {});
  last_loaded_.clear();
  recent_.clear();
  sectors_.clear();
}

// A load that gives in every trip what it gave before has left its loop.
bool Traffic::is_in_a_register(const BlockAccess& touch) {
  const auto written = versions_.find(touch.root);
  const int64_t version = written == versions_.end() ? 0 : written->second;
  const Bits key = mixed(key_of(touch, touch.bytes, 0), version);
  if (std::exchange(last_loaded_[touch.op], key) == key) return true;
  const auto covers = [&](const Held& held) {
    if (held.depth == held_.size() || held.touch.root != touch.root || held.version != version) return false;
    bool is_same = held.touch.bytes == touch.bytes && touch.threads.without(held.touch.threads).empty();
    touch.threads.for_each(
        [&](int thread) { is_same = is_same && held.touch.address[thread] == touch.address[thread]; });
    return is_same;
  };
  if (std::ranges::any_of(held_, [&](const auto& keys) { return keys.contains(key); }) ||
      std::ranges::any_of(recent_, covers))
    return true;
  held_.back().insert(key);
  if (recent_.size() == kRecentAccesses) recent_.pop_front();
  recent_.push_back({touch, version, held_.size()});
  return false;
}

bool Traffic::add(BlockAccess touch) {
  if (touch.threads.empty()) return false;
  const Access& access = profile_.accesses[touch.site];
  if (access.action != Action::Load) versions_[touch.root]++;
  // What a thread has stored, it need not load.
  if (touch.is_reusable && is_in_a_register(touch)) return false;

  const Bits leader = touch.address[Tally::of(touch.threads).first];
  const bool is_far = access.space == Space::Global && !sectors_.contains(leader / kSectorBytes);
  const int known = std::min(1 << std::min(touch.address.known, 8), touch.merged_bytes);
  const int bytes = std::max(touch.bytes, known);
  const Member member{touch.site, bytes == touch.bytes ? 0 : static_cast<int>(leader % bytes), touch.bytes};
  if (bytes > touch.bytes) {
    const Bits key = key_of(touch, static_cast<Bits>(access.action), std::countr_zero(unsigned(bytes)));
    const auto [entry, is_new] = piece_index_.try_emplace(key, pieces_.size());
    if (!is_new) {
      pieces_[entry->second].members.push_back(member);
      return is_far;
    }
    for (Bits& address : touch.address.bits) address -= member.offset;
  }
  pieces_.push_back({std::move(touch), sampler_.weight(), bytes, {member}});
  if (pieces_.back().touch.bytes == bytes) {
    issue(pieces_.back(), 0, bytes);
    pieces_.pop_back();
  }
  return is_far;
}

// Cuts each piece into the widest aligned runs that its accesses fill.
void Traffic::flush() {
  for (const Piece& piece : pieces_) {
    uint32_t filled = 0;
    for (const Member& member : piece.members) filled |= ((1U << member.bytes) - 1) << member.offset;
    for (int bytes = piece.bytes; bytes > 0; bytes /= 2) {
      for (int offset = 0; offset < piece.bytes; offset += bytes) {
        const uint32_t run = ((1U << bytes) - 1) << offset;
        if ((filled & run) != run) continue;
        issue(piece, offset, bytes);
        filled &= ~run;
      }
    }
  }
  pieces_.clear();
  piece_index_.clear();
}

void Traffic::issue(const Piece& piece, int offset, int bytes) {
  std::map<size_t, std::pair<int, int>> ranges;  // Of each site's bytes.
  for (const Member& member : piece.members) {
    if (member.offset < offset || member.offset >= offset + bytes) continue;
    auto& [low, high] = ranges.try_emplace(member.site, member.offset, 0).first->second;
    low = std::min(low, member.offset);
    high = std::max(high, member.offset + member.bytes);
  }
  const Cost cost = cost_of(piece, offset, bytes);
  const double share = piece.weight / static_cast<double>(ranges.size());
  for (const auto& [site, range] : ranges) {
    Access& access = profile_.accesses[site];
    access.widths[bytes] += cost.requests * share;
    access.requests += cost.requests * share;
    access.transactions += cost.transactions * share;
    access.ideal += cost.ideal * share;
    access.lines += cost.lines * share;
    access.fresh += cost.fresh * share;
    picture(piece.touch, access, range.first, range.second - range.first);
  }
  const Access& leader = profile_.accesses[piece.touch.site];
  profile_.work.instructions += cost.requests * piece.weight;
  if (leader.action != Action::Load) profile_.work.written_lines += cost.lines * piece.weight;
  profile_.work.passes += (leader.space == Space::Shared ? cost.transactions : cost.lines) * piece.weight;
}

Cost Traffic::cost_of(const Piece& piece, int offset, int bytes) {
  const BlockAccess& touch = piece.touch;
  const Access& access = profile_.accesses[touch.site];
  Cost cost;
  for (int warp = 0; warp < kMaxWarps; warp++) {
    const uint32_t lanes = touch.threads.warps[warp];
    if (lanes == 0) continue;
    cost.requests++;
    const Bits* const address = &touch.address.bits[warp * kWarpSize];
    if (access.space == Space::Shared) {
      const auto [passes, least] = passes_of(address, lanes, bytes, touch.may_pair, touch.serializes);
      cost.transactions += passes;
      cost.ideal += least;
      continue;
    }
    Addresses addresses;
    for (uint32_t rest = lanes; rest != 0; rest &= rest - 1)
      addresses.add(address[std::countr_zero(rest)] + offset);
    cost.ideal += ceil_div(addresses.coarsen(bytes) * bytes, kSectorBytes);
    cost.transactions += addresses.coarsen(kSectorBytes);
    for (const Bits sector : addresses.all())
      cost.fresh +=
          touch_sector(touch.root, sector / kSectorBytes, access.action != Action::Load, piece.weight);
    cost.lines += addresses.coarsen(kLineBytes);
  }
  return cost;
}

// A multiprocessor's cache passes every write on. Gives whether the sector is new to the block, or newly
// written.
bool Traffic::touch_sector(OpId root, Bits number, bool writes, double weight) {
  const auto [entry, is_new] = sectors_.try_emplace(number, Sector{clock_});
  Sector& sector = entry->second;
  const bool is_fresh = writes ? !std::exchange(sector.was_written, true) : is_new;
  const double age = clock_ - sector.touched_at;
  const double bytes = weight * kSectorBytes;
  const double evicted = chance_of_eviction(age, sampling_.caches.far_bytes);
  sector.dirty *= 1 - evicted;
  Footprint& footprint = footprints_[root];
  if (is_fresh) {
    (writes ? footprint.written : footprint.read) += bytes;
  } else {
    footprint.evicted += bytes * (writes ? 1 - sector.dirty : evicted);
  }
  profile_.work.cache_bytes +=
      bytes * (is_fresh || writes ? 1 : chance_of_eviction(age, sampling_.caches.near_bytes));
  if (writes) sector.dirty = 1;
  if (is_new || age > kRecentBytes) clock_ += bytes / block_weight_;
  sector.touched_at = clock_;
  return is_fresh;
}

void Traffic::add_box(size_t site, OpId root, const std::vector<int64_t>& corner,
                      const std::vector<int>& box) {
  Access& access = profile_.accesses[site];
  const Geometry& array = access.geometry;
  std::vector<int> inside;
  int64_t offset = 0;
  for (size_t d = 0; d < box.size(); d++) {
    const int64_t low = std::max<int64_t>(corner[d], 0);
    inside.push_back(
        static_cast<int>(std::max<int64_t>(std::min(corner[d] + box[d], array.extents[d]) - low, 0)));
    offset += low * array.strides[d];
  }
  const int row_bytes = inside.back() * array.element_bytes;
  const int row_sectors =
      row_bytes == 0 ? 0 : static_cast<int>(offset % kSectorBytes + row_bytes - 1) / kSectorBytes + 1;
  const int rows = std::reduce(inside.begin(), inside.end() - 1, 1, std::multiplies());
  const double weight = sampler_.weight();
  const double bytes = weight * rows * row_sectors * kSectorBytes;
  access.widths[element_count(box) * array.element_bytes] += weight;
  access.requests += weight;
  access.transactions += bytes / kSectorBytes;
  access.ideal += weight * rows * row_bytes / kSectorBytes;
  (access.action == Action::Load ? footprints_[root].read : footprints_[root].written) += bytes;
  profile_.work.cache_bytes += bytes;
  if (Snapshot* const snapshot =
          element_count(inside) > 0 ? new_snapshot(access, array.element_bytes) : nullptr) {
    snapshot->box = inside;
    snapshot->offsets.assign(sampler_.tally().first, -1);
    snapshot->offsets.push_back(offset);
  }
}

// Null if the access has enough of them.
Snapshot* Traffic::new_snapshot(Access& access, int bytes) const {
  if (std::ssize(profile_.blocks) > sampling_.pictured_blocks) return nullptr;
  const auto taken = std::ranges::count(access.snapshots, profile_.blocks.back(), &Snapshot::block);
  if (taken >= (pictured_threads_ < kMaxPicturedThreads ? kPicturesPerBlock : 1)) return nullptr;
  return &access.snapshots.emplace_back(Snapshot{profile_.blocks.back(), bytes});
}

void Traffic::picture(const BlockAccess& touch, Access& access, int offset, int bytes) {
  Snapshot* const snapshot = new_snapshot(access, bytes);
  if (snapshot == nullptr) return;
  snapshot->offsets.assign(sampler_.threads(), -1);
  pictured_threads_ += sampler_.threads();
  touch.threads.for_each([&](int thread) {
    const Bits start = (*touch.origin)[thread] + touch.offset;
    snapshot->offsets[thread] = static_cast<int64_t>(touch.address[thread] + offset - start);
    snapshot->skew = static_cast<int>(start % kLineBytes);
  });
}

void Traffic::open_jump() {
  flush();
  held_.emplace_back();
}

void Traffic::close_jump() {
  flush();
  held_.pop_back();
  while (!recent_.empty() && recent_.back().depth > held_.size()) recent_.pop_back();
}

// Other threads may have written what this one has.
void Traffic::pass_barrier() {
  flush();
  for (auto& [root, version] : versions_) version++;
}

void Traffic::finish() {
  const Subject& subject = sampler_.subject();
  for (const auto& [root, footprint] : footprints_) {
    const Op& storage = subject.kernel[root];
    const auto bytes = static_cast<double>(
        storage.kind == OpKind::Buffer ? subject.launch.arguments[storage.info<ParamRef>().parameter].bytes
                                       : storage.info<StorageInfo>().bytes);
    profile_.work.read_bytes += std::min(footprint.read, bytes);
    profile_.work.written_bytes += std::min(footprint.written, bytes);
    // What many blocks use, they keep in the cache for one another.
    profile_.work.evicted_bytes +=
        footprint.evicted * bytes / std::max({footprint.read, footprint.written, bytes, 1.0});
  }
}

}  // namespace safecuda::report

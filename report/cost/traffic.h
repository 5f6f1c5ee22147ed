// Turns threads' accesses into the requests that the GPU makes, and counts their sectors and bank conflicts.
//
// As in the code generator, accesses merge if they have no jump or barrier between them and are known to fill
// an aligned piece of memory, and a load goes if its value is still in a register.
#pragma once

#include <unordered_set>
#include <utility>

#include "report/cost/profile.h"

namespace safecuda::report {

// One access by the threads of a block.
struct BlockAccess {
  ir::OpId op;
  ir::OpId root;    // Its storage.
  size_t site = 0;  // In the profile's accesses.
  Threads threads;
  Lanes address;
  const Lanes* origin = nullptr;  // The address of the array's storage,
  int64_t offset = 0;             // and the array's place in it.
  int bytes = 0;
  int merged_bytes = 0;      // The most that it may move together with its neighbours.
  bool may_pair = false;     // See passes_of.
  bool is_reusable = false;  // The same address means the same expression.
  bool serializes = false;   // Threads with one address take turns.
};

// The banks serve 128 bytes at a time, so a wide request goes in halves or quarters of a warp, or in parts
// twice as large where neighbours read alike. Gives the passes, and the least that there could be.
std::pair<int, int> passes_of(const ir::Bits* address, uint32_t lanes, int bytes, bool may_pair,
                              bool serializes);

class Traffic {
 public:
  Traffic(const Sampler& sampler, const Sampling& sampling, Profile& profile)
      : sampler_(sampler), sampling_(sampling), profile_(profile) {}

  void begin_block(double weight);  // The last of the profile's.
  // Gives whether it waits for device memory.
  bool add(BlockAccess touch);
  // Through TMA, from the coordinates of the box's first element.
  void add_box(size_t site, ir::OpId root, const std::vector<int64_t>& corner, const std::vector<int>& box);

  void open_jump();
  void close_jump();
  void pass_barrier();
  void flush();

  // Sets the profile's bytes.
  void finish();

 private:
  struct Member {
    size_t site = 0;
    int offset = 0;
    int bytes = 0;
  };
  // Accesses to one aligned piece, at whose start the touch's addresses now are.
  struct Piece {
    BlockAccess touch;
    double weight = 0;
    int bytes = 0;
    std::vector<Member> members{};
  };
  struct Held {
    BlockAccess touch;
    int64_t version = 0;
    size_t depth = 0;
  };
  struct Footprint {
    double read = 0;
    double written = 0;
    double evicted = 0;
  };
  struct Sector {
    double touched_at = 0;
    double dirty = 0;  // The chance that it is written, and not yet in device memory.
    bool was_written = false;
  };

  bool is_in_a_register(const BlockAccess& touch);
  void issue(const Piece& piece, int offset, int bytes);
  Cost cost_of(const Piece& piece, int offset, int bytes);
  bool touch_sector(ir::OpId root, ir::Bits sector, bool writes, double weight);
  void picture(const BlockAccess& touch, Access& access, int offset, int bytes);
  Snapshot* new_snapshot(Access& access, int bytes) const;

  const Sampler& sampler_;
  const Sampling& sampling_;
  Profile& profile_;
  double block_weight_ = 1;
  int64_t pictured_threads_ = 0;

  std::vector<Piece> pieces_;
  std::unordered_map<ir::Bits, size_t> piece_index_;
  // What registers hold, for each jump that is open, and what each load gave last.
  std::vector<std::unordered_set<ir::Bits>> held_;
  std::unordered_map<ir::OpId, ir::Bits> last_loaded_;
  std::deque<Held> recent_;  // The last few of them in full, for an access by some of their threads.
  std::unordered_map<ir::OpId, int64_t> versions_;  // Of the storages that have been written.

  std::unordered_map<ir::Bits, Sector> sectors_;  // That the block has touched.
  double clock_ = 0;                              // The bytes that it has brought to the caches.
  std::map<ir::OpId, Footprint> footprints_;
};

}  // namespace safecuda::report

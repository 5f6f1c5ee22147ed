// What one launch of a kernel does, counted over a sample of its blocks and scaled to all of them.
#pragma once

#include <limits>
#include <map>

#include "base/io/source.h"
#include "report/sample/sampler.h"

namespace safecuda::report {

enum class Space : uint8_t { Global, Shared };

// An array, as a picture needs it. Strides are in bytes.
struct Geometry {
  int element_bytes = 0;
  std::vector<int64_t> extents{};
  std::vector<int64_t> strides{};
};

// One execution of an access by one block.
struct Snapshot {
  int64_t block = 0;
  int bytes = 0;                   // That each thread touches.
  int skew = 0;                    // Where the array starts in its line.
  std::vector<int64_t> offsets{};  // For each thread, from the array's start, or -1.
  std::vector<int> box{};          // For TMA: the extents that it moves from there.
};

// A request is one warp's instruction, and its transactions are sectors of global memory, or passes through
// the banks of shared memory.
struct Cost {
  double requests = 0;
  double transactions = 0;
  double ideal = 0;  // The transactions of the same bytes, at their best.
  double lines = 0;  // Global only: 128-byte lines,
  double fresh = 0;  // and the sectors that the block had not touched before.
};

// All that one place in the source does to one array. Places whose accesses merge share the request equally.
struct Access : Cost {
  Span span;
  Span caller;  // For a place in the standard library: the call that leads there.
  std::string array;
  Space space = Space::Global;
  Action action = Action::Load;
  std::string_view engine{};  // "cp.async", "TMA", "ldmatrix" or "stmatrix".
  std::string data{};         // An array from whose elements the address is computed.

  std::vector<std::string> missed{};  // Why it did not get a faster way.

  std::map<int, double> widths{};  // Requests, by the bytes that each thread moves.
  Geometry geometry{};
  std::vector<Snapshot> snapshots{};

  int width() const;  // The commonest.
};

struct Branch {
  Span span;
  bool is_loop = false;
  double decisions = 0;  // By a warp.
  double divergent = 0;
};

// Instructions are a warp's, and operations a thread's, with a fused multiply-add as two.
struct Work {
  double read_bytes = 0;  // From and to device memory, if the cache catches all that is used twice.
  double written_bytes = 0;
  double evicted_bytes = 0;  // What moves again, because the cache does not.
  double cache_bytes = 0;    // Between the multiprocessors and that cache.
  double written_lines = 0;
  double passes = 0;  // Through a multiprocessor's own cache and shared memory.
  double instructions = 0;
  double half_operations = 0;
  double float_operations = 0;
  double double_operations = 0;
  double tensor_operations = 0;
  double tensor_time = 0;  // In operations on 16-bit floats that take as long.
  // The chains on which the blocks wait, added up: trips to device memory, and cycles of all else.
  double memory_waits = 0;
  double other_cycles = 0;
};

struct Profile {
  std::vector<Access> accesses{};  // In the order of the source.
  std::vector<Branch> branches{};
  Work work{};
  std::vector<int64_t> blocks{};  // Those that ran.
  Shortcuts shortcuts{};
};

// One block's share of a multiprocessor's cache, and of the GPU's.
struct CacheShares {
  double near_bytes = std::numeric_limits<double>::infinity();
  double far_bytes = std::numeric_limits<double>::infinity();
};

struct Sampling {
  Effort effort;      // For each block.
  int blocks = 1;     // The most that run,
  int64_t steps = 0;  // while they take no more than these.
  int pictured_blocks = 0;
  CacheShares caches{};
};

// The subject is a lowered kernel.
Profile profile_of(const Subject& subject, const Sources& sources, const Sampling& sampling);

}  // namespace safecuda::report

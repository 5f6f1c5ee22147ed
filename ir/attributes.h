// The constant data that an operation carries beside its operands. ir/ops.def says which has which.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/diagnostic.h"
#include "base/numbers.h"
#include "ir/layout.h"
#include "ir/type.h"
#include "target/hardware.h"

namespace safecuda::ir {

// An operation, and the value that it gives.
using OpId = Id<struct OpTag>;

using None = std::monostate;

enum class Axis : uint8_t { X, Y, Z };

enum class MathFunction : uint8_t {
#define MATH(kind, name, operands, meaning) kind,
#include "ir/math.def"
};

// Whether every device and the host give the same number. The rest is right only to a few units in the last
// place, so it is never folded, and never computed by the launcher.
constexpr bool is_reproducible(MathFunction function) {
  using enum MathFunction;
  return function == Fma || function == Sqrt || function == Copysign || function == Floor ||
         function == Ceil || function == Trunc || function == Round || function == Rint;
}

// Warps and warpgroups are counted in threads.
enum class Unit : uint8_t { Thread, Block, Grid };

struct Level {
  Unit unit = Unit::Thread;
  int count = 1;

  auto operator<=>(const Level&) const = default;
};

struct Named {
  std::string name;
};

struct ParamRef {
  int parameter = 0;
  int field = 0;
};

// What a Shared or a Scratch holds at its declaration.
enum class Start : uint8_t {
  Unwritten,  // Anything, and the CPU device warns of a read that sees it.
  Zero,
  Overwritten,  // Anything, since no read can see it. The checker turns Zero into this where it can.
};

struct StorageInfo {
  std::string name;
  int64_t bytes = 0;
  // The compiler's own, for a broadcast or a counter: ordered even under --no-auto-sync.
  bool internal = false;
  bool budgeted = true;  // False if it counts only against the target's limit.
  // A multiple of 16. State: from the start of the launch's state. Shared: set by ir/memory/shared_memory.h.
  int64_t offset = 0;
  Start start = Start::Unwritten;
  bool brief = false;   // Shared only: it is in use just until the next Gap of its region.
  int alignment = 16;   // Shared only: a power of two, which lowering may raise for a swizzle.
  int64_t padding = 0;  // Shared only: how many of `bytes` lowering added, which count against no budget.
  // Local only: the bytes of a table of constants, which nothing writes and so all threads share.
  std::string table{};

  // Shared only: what the layout gives it. Clearing writes all of that, in whole stores.
  int64_t room() const { return round_up(bytes, kWideAccessBytes); }
};

struct ArrayInfo {
  std::string name;  // "points", or "points.x" for a member.
  Type element = Type::Void;
  int rank = 0;
  int64_t offset = 0;  // In bytes, within the storage.
  // Set while lowering, where the last two dimensions of a shared array are stored as panels of this many
  // bytes a row, swizzled as TMA and wgmma expect. The strides of those dimensions then mean nothing.
  int swizzle = 0;
};

// Take adds to an I64 counter that saturates at kCounterLimit. Cas has two values: expected, then desired.
enum class AtomicKind : uint8_t { Add, Min, Max, And, Or, Xor, Exchange, Cas, Load, Store, Take };
enum class MemoryOrder : uint8_t { Relaxed, Acquire, Release, AcqRel };

inline constexpr int64_t kCounterLimit = int64_t{1} << 62;
// No array is longer, and all of a GPU's threads can take this much past the limit without a wrap.
inline constexpr int64_t kMostTaken = int64_t{1} << 40;

struct AccessInfo {
  Span view{};          // The lowering that it goes through, if any.
  bool unsafe = false;  // The race proof leaves it out, and no Check guards it.
  bool streaming = false;
  AtomicKind atomic = AtomicKind::Add;
  MemoryOrder order = MemoryOrder::Relaxed;
  int run = 1;  // Lowering finds that the offsets of a gather or a scatter name so many aligned neighbours at
                // a time,
  bool is_cut = false;  // unless a mask leaves some of them out.
};

// The offset of an element that a mask leaves out. A Box lies little more than 2^61 from 0, so this is
// outside every array, and the sum fits.
inline constexpr int64_t kMaskedOut = -(int64_t{1} << 62);

struct LoopInfo {
  // For: the loop runs while counter < bound, or counter > bound going down, or equal to it if inclusive.
  bool down = false;
  bool inclusive = false;
  std::string counter{};
  std::optional<int> unroll{};  // From `#pragma unroll`; 0 means fully.
  bool pingpong = false;
};

// A declared `SMEM` clause.
struct SharedBudget {
  int64_t bytes = 0;
  Span span;
};

struct CallInfo {
  std::string name;
  std::optional<SharedBudget> shared_budget{};
  bool checked_alone = false;  // The module has a Definition of it, so a new error inside is the caller's.
  bool has_body = true;
  bool may_diverge = false;  // Any part of the group may make it. Each collective inside has its own proof.
};

// One name of a pattern: within each `period` units of the parent, the `size` units from `offset`. The
// caller of a function that is checked alone has a group of unknown size, and gives the largest here.
struct InvokeInfo {
  Unit unit = Unit::Thread;
  int size = 1;
  int offset = 0;
  int period = 1;
  int repetitions = 1;        // The most that one parent has within one block.
  int pattern = 0;            // Siblings have the same number, and other offsets.
  std::string what{};         // For messages: "`invoke(left)`", "the call to `scan`".
  int64_t shared_stride = 0;  // Set by ir/memory/shared_memory.h.
  // The members of a team have one number, which is not 0. They are adjacent, with no Gap between them.
  int team = 0;
  std::optional<int> registers{};  // From `REGS` on the name.
  bool of_call = false;            // The front end made it around a call, and no pattern names it.
};

struct ExitInfo {
  OpId target;
};

struct GapInfo {
  // The checker has proved that a barrier can stand here. It tries only where that may matter.
  bool uniform = false;
};

enum class BarrierReach : uint8_t {
  Warp,   // The threads of the current group that share the thread's warp.
  Group,  // The current group: some threads, a block, a cluster or the grid.
  Block,  // The thread's block, in a scope of a block or more.
};

struct BarrierInfo {
  BarrierReach reach = BarrierReach::Group;
  std::string what{};  // For messages: "`sync()`", "`broadcast`".
  // The two accesses for which the checker inserted it. Both are empty for a barrier in the source.
  Span after{};
  Span before{};
  bool for_clearing = false;  // It is there only so that shared memory can start as zero.
};

enum class ShuffleKind : uint8_t { Index, Up, Down, Xor };
enum class VoteKind : uint8_t { Ballot, All, Any, MatchAny };

// Text with the operation's shown values between its pieces: {"index ", " is outside `a`"}.
using Message = std::vector<std::string>;

enum class CheckKind : uint8_t {
  Bounds,  // An index, window or divisor: error[bounds] where it is refuted.
  Assert,  // Never refuted.
};

struct CheckInfo {
  CheckKind kind = CheckKind::Bounds;
  Message message;  // At most kMaxShownValues values.
  std::string fix{};
  Span view{};  // The lowering that the index goes through, if any.
  bool proved = false;
  bool on_data =
      false;  // Whether it fails depends on a loaded value, or one that the checker does not track.
  std::optional<Repair> remedy{};  // Facts that would prove it, if Options asks for them.
};

inline constexpr int kMaxShownValues = 4;

struct RequireInfo {
  Code code = Code::Contract;
  Message message;
  std::string fix{};
  Note origin{};  // Where the need was stated, if elsewhere.
};

struct UniformInfo {
  Level level;
  std::string what;  // For messages: "`count`", "the index of `part`".
};

struct PrintfInfo {
  std::string format;  // Checked against the values, with string arguments already in place.
};

struct AsmInfo {
  std::string text;                      // With %0, %1, ... and %%, as in CUDA.
  std::vector<std::string> constraints;  // One for each operand: "=r", "+f", "l".
  int outputs = 0;
};

struct LaunchInfo {
  std::string kernel;  // The name of a Kernel that comes earlier in the module.
};

struct Index {
  int value = 0;
};

struct AxisOrder {
  std::vector<int> axes;  // For each axis of the result, the operand's.
};

struct FoldInfo {
  std::optional<int> axis{};
  bool commutes = false;  // Otherwise elements combine in row-major order, though in any grouping.
};

struct MmaInfo {
  // For an operand that is a Box. A tile is transposed by a Permute.
  bool a_transposed = false;
  bool b_transposed = false;
  bool tf32 = false;  // F32 operands may be rounded to ten bits of fraction.
  bool unsafe =
      false;  // No Check guards its Boxes, and their bounds are not proved. The race proof has them.
};

struct PipelineInfo {
  std::string name;
  int depth = 1;
  int64_t slot_bytes = 0;  // Slots follow one another in the storage.
  int blocks = 1;          // The n of `block:n`.
  // It is proved that nothing deadlocks if each consumer, of all the rings so marked at once, hands a slot on
  // only by the end of its next Consume of that ring, or by the end of the group's Invoke or of the ring.
  bool may_lag = false;
};

struct ConsumeInfo {
  bool keeps_slot = false;  // Until a Release. Only lowering sets it.
};

struct CopyInfo {
  Span view{};  // As in AccessInfo, for the source.
  bool unsafe = false;
  bool streaming = false;
  // It is proved that the blocks of the ring's cluster all make this copy alike, and that nothing else in the
  // body touches its destination.
  bool multicast = false;
  int run = 1;  // As in AccessInfo, for both sides.
};

enum class Instruction : uint8_t;

// target/instructions.def says which members an instruction reads.
struct MachineInfo {
  Instruction instruction{};
  int count = 0;
  Type element = Type::Void;
  Type other = Type::Void;
  bool transposed = false;
  bool other_transposed = false;
  bool streaming = false;
  int map = 0;
  Bits descriptor = 0;
  AtomicKind atomic = AtomicKind::Add;
};

using Attribute =
    std::variant<None, Bits, Axis, MathFunction, Named, ParamRef, StorageInfo, ArrayInfo, AccessInfo,
                 LoopInfo, CallInfo, InvokeInfo, ExitInfo, GapInfo, BarrierInfo, ShuffleKind, VoteKind,
                 CheckInfo, RequireInfo, UniformInfo, PrintfInfo, AsmInfo, LaunchInfo, Index, AxisOrder,
                 FoldInfo, MmaInfo, Layout, PipelineInfo, ConsumeInfo, CopyInfo, MachineInfo>;

}  // namespace safecuda::ir

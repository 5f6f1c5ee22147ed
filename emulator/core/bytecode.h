// A kernel as flat instructions over registers, so that a thread is only a position and some numbers.
#pragma once

#include <unordered_map>
#include <vector>

#include "emulator/races/shadow.h"
#include "emulator/values/tiles.h"
#include "ir/counted_loop.h"

namespace safecuda::emulator {

using Register = uint32_t;

// The registers that the scheduler fills. Each of the last two is the first of three, for x, y and z.
inline constexpr Register kThreadId = 0;
inline constexpr Register kBlockId = 1;
inline constexpr Register kBlockCount = 2;
inline constexpr Register kBlockIndex = 3;
inline constexpr Register kGridDim = 6;
inline constexpr Register kZero = 9;  // Nothing writes it.
inline constexpr Register kOne = 10;
inline constexpr Register kFixedRegisters = 11;

// The comments name an Instruction's fields.
enum class Opcode : uint8_t {
  Evaluate,        // result = evaluator(a, b, c)
  Copy,            // result = a
  AddScaled,       // result = a + b * c
  ClearLocal,      // Zeroes the b bytes of the thread's memory from a.
  NameShared,      // result = a number for this execution of a Shared, the same in all its threads
  Access,          // Of the site `index`.
  Jump,            // To `index`,
  JumpUnless,      // where a is false.
  EnterLoop,       // Begins to count the iterations of the loop at `depth`.
  Repeat,          // Jumps back to `index`.
  TestCounter,     // Jumps to `index` unless evaluator(b, c).
  StepCounter,     // Moves the counter in `result` of the loop b by a, and jumps back to `index` if it fits.
  Invoke,          // Notes that the thread enters the group `index`.
  Barrier,         // Of the group `index`.
  BlocksBarrier,   // Of the `index` blocks around the thread's. It has the barrier name b.
  Exchange,        // result = the shuffle or vote of a, with b, in a warp of c lanes
  Check,           // a must hold.
  Uniform,         // a is the same wherever b is.
  Relayed,         // a is the b of thread c.
  Exact,           // The operation does not wrap on a and b, whose type is `index`.
  InRange,         // a is within the operation's range.
  Printf,          // The operation's.
  CopyTile,        // The tile `result` = the tile a.
  GroupOperation,  // The group performs the GroupCode `index`, whose value goes to `result`.
  Arrive,          // result = whether the group of the GroupCode `index` fills a row of a latch
  Trace,           // Shows the operation, whose value is a, and whose site or GroupCode is `index`.
  Machine,         // The machine's own instruction number `index`.
  Settle,          // Ordinary code uses a, of type `index`, which the machine may still hold.
  Stop,
};

struct Instruction {
  Opcode opcode = Opcode::Stop;
  uint16_t depth = 0;  // The number of loops around it.
  Register result = 0;
  Register a = 0;
  Register b = 0;
  Register c = 0;
  uint32_t index = 0;
  ir::Evaluator evaluator = nullptr;
  const ir::Op* op = nullptr;
};

// How the access holds a pipeline's slot, if that is its storage.
enum class SlotUse : uint8_t { None, Writable, ReadOnly };

// One access in the kernel.
struct Site {
  struct Dimension {
    Register coordinate;
    Register extent;
    Register stride;
  };

  const ir::Op* op = nullptr;
  const ir::ArrayInfo* array = nullptr;
  Space space = Space::Global;
  AccessKind kind = AccessKind::Read;
  bool watched = true;        // For races.
  int size = 0;               // Of an element.
  int buffer = 0;             // Global: the parameter, or one past the last for the launch's state.
  int64_t storage_bytes = 0;  // Where the storage is a part of its space, else the largest number.
  Register base = 0;          // The storage's place in its space.
  Register part = kZero;      // Where the array's Part starts in the storage.
  Register shared_name = 0;
  Register guard = 0;
  std::vector<Dimension> dimensions{};
  std::array<Register, 2> values = {kZero, kZero};
  ir::Evaluator combine = nullptr;  // An atomic's arithmetic.
  // Any of so many threads may be the one that makes the access, as in a tile operation.
  int threads = 1;
  Register first_thread = kThreadId;
  SlotUse slot_use = SlotUse::None;
  ir::Start start = ir::Start::Unwritten;
  std::string_view table{};  // The space of a Local that is one.

  bool writes() const { return kind == AccessKind::Write || kind == AccessKind::AtomicWrite; }
};

// The current group of some code. The registers count threads, or else blocks.
struct CurrentGroup {
  ir::Unit unit = ir::Unit::Grid;
  Register first = kZero;
  Register size = kBlockCount;
  int threads = 0;  // The size, if the unit is Thread.
};

// The site reaches one element at a time, through registers of its own for the coordinates and the value.
struct BoxCode {
  ir::BoxParts parts;
  ir::Shape shape;       // Of the tile that moves.
  ir::Operands offsets;  // As in ir::MemoryAccess.
  uint32_t site;
};

// The region of a Map, a Reduce or a Scan, which ends in a Stop.
struct FunctionCode {
  uint32_t start = 0;
  Register elements = 0;            // The first of one for each Element,
  Register coordinates = 0;         // and for each Coordinate.
  std::vector<Register> yielded{};  // For each member.
  std::vector<Register> captures{};
};

struct RingCode {
  const ir::Op* op = nullptr;
  Register first_thread = 0;  // Of the group that declares it.
  Register base = 0;
  Register shared_name = 0;
  const ir::StorageInfo* storage = nullptr;
  // Threads of that group, counted from its first.
  std::vector<int> producers{};
  std::vector<int> consumers{};
};

class TileStep;
// Performs a tile operation. Gives its value: a scalar as one element, and nothing as none.
using TileAction = std::function<Tile(const TileStep&)>;

// A tile or pipeline operation or an arrival, which a group performs as one.
struct GroupCode {
  Register first_thread = 0;
  int threads = 1;
  TileAction action{};  // Or else it is an operation of `ring`.
  std::vector<Register> uniform{};
  std::vector<BoxCode> boxes{};  // For each of its accesses.
  FunctionCode function{};
  uint32_t ring = 0;
  bool ends_body = false;  // Of a Produce or a Consume.
};

// It points into its kernel.
struct Bytecode {
  std::vector<Instruction> code;  // The setup, which ends in a Stop, and then the body.
  uint32_t body = 0;
  std::vector<Register> places;           // For each operation: see `of`.
  std::vector<ir::Bits> registers;        // With the constants in place.
  std::vector<Register> setup_variables;  // The body may assign them, so each thread starts them afresh.
  std::vector<Site> sites;
  std::vector<ir::CountedLoop> loops;
  std::vector<CurrentGroup> groups;
  std::vector<GroupCode> group_codes;
  std::vector<RingCode> rings;
  std::vector<std::string> barrier_names;
  std::unordered_map<const ir::Op*, std::string> names;  // For messages, where the kind's will not do.
  Synchronization sync;
  uint32_t tile_count = 0;
  int64_t local_bytes = 0;
  int loop_depth = 0;

  // The register of a value or of a storage's base, or else the number of a tile or a ring.
  Register of(ir::OpId id) const { return places[id.index]; }
  std::string name_of(const ir::Op& op) const {
    return names.contains(&op) ? names.at(&op) : "`" + std::string(ir::traits_of(op.kind).name) + "`";
  }
};

}  // namespace safecuda::emulator

// A kernel as flat instructions over registers, so that a thread is only a position and some numbers.
#pragma once

#include <memory>
#include <vector>

#include "emulator/core/group_code.h"
#include "ir/function.h"
#include "ir/primitive.h"

namespace safecuda::emulator {

// The registers that the scheduler fills. Each of the last two is the first of three, for x, y and z.
inline constexpr Register kThreadId = 0;
inline constexpr Register kBlockId = 1;
inline constexpr Register kBlockCount = 2;
inline constexpr Register kBlockIndex = 3;
inline constexpr Register kGridDim = 6;
inline constexpr Register kZero = 9;  // Nothing writes it.
inline constexpr Register kOne = 10;
inline constexpr Register kFixedRegisters = 11;

// What ldmatrix, TMA and wgmma move at a time.
inline constexpr int kChunkBytes = 16;

// The comments name an Instruction's fields.
enum class Opcode : uint8_t {
  Evaluate,     // result = evaluator(a, b, c)
  Copy,         // result = a
  Param,        // result = the operation's field
  AddScaled,    // result = a + b * c
  ClearLocal,   // Zeroes the b bytes of the thread's memory from a.
  NameShared,   // result = a number for this execution of a Shared, the same in all its threads
  Access,       // Of the site `index`.
  Jump,         // To `index`,
  JumpUnless,   // where a is false.
  EnterLoop,    // Begins to count the iterations of the loop at `depth`.
  Repeat,       // Jumps back to `index`.
  TestCounter,  // Jumps to `index` unless evaluator(b, c).
  StepCounter,  // Moves the counter in `result` by a and jumps back to `index`, or goes on if it cannot fit.
  Invoke,       // Notes that the thread enters the group `index`.
  Barrier,      // Of the group `index`.
  Exchange,     // result = the shuffle or vote of a, with b, in a warp of c lanes
  Check,        // a must hold; `index` names the registers that the message shows.
  Uniform,      // a is the same wherever b is.
  Relayed,      // a is the b of thread c.
  Exact,        // The operation does not wrap on a and b, whose type is `index`.
  InRange,      // a is within the operation's range.
  Printf,       // Of the registers `index`.
  CopyTile,     // The tile `result` = the tile a.
  Together,     // The group performs the GroupCode `index`, whose value goes to `result`.
  Trace,        // Shows the operation, whose value is a, and whose site or GroupCode is `index`.
  Machine,      // The MachineOp `index`.
  Settle,       // Ordinary code uses a, of type `index`, which a wgmma may have held.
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

enum class Space : uint8_t { Global, Shared, Local };

// How an access takes part in races. Two conflict if one writes, unless both are atomic.
enum class Touch : uint8_t { Write, Read, AtomicRead, AtomicWrite };

// How the access holds a pipeline's slot, if that is its storage.
enum class Loan : uint8_t { None, Writable, ReadOnly };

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
  Touch touch = Touch::Read;
  bool watched = true;        // For races.
  int size = 0;               // Of an element.
  int buffer = 0;             // Global: the parameter, or one past the last for the launch's state.
  int64_t storage_bytes = 0;  // Where the storage is a part of its space, else the largest number.
  Register base = 0;          // The storage's place in its space.
  Register part = kZero;      // Where the array's Part starts in the storage.
  Register shared_name = 0;
  Register guard = 0;
  std::vector<Dimension> dimensions{};
  std::vector<Register> values{};
  ir::Evaluator combine = nullptr;  // An atomic's arithmetic.
  // Any of so many threads may be the one that makes the access, as in a tile operation.
  int threads = 1;
  Register first_thread = kThreadId;
  Loan loan = Loan::None;
  ir::Start start = ir::Start::Unwritten;
  std::string_view table{};  // The space of a Local that is one.
};

// One of ir/nvidia/machine.def.
struct MachineOp {
  std::vector<Register> operands;
  std::vector<ir::Type> types;  // Of the operands.
  Register results = 0;         // The first.
  // The sites of its data in shared memory, of its mbarrier, and of its access or its tensor map's array.
  uint32_t address = 0;
  uint32_t barrier = 0;
  uint32_t access = 0;
  bool ignores_sums = false;  // A Wgmma that is known not to add: its accumulators are only written.
  uint32_t storage = 0;       // A Descriptor's, counted from 1 in `Program::described`.
};

// The current group of some code. The registers mean nothing for the grid.
struct Group {
  ir::Unit unit = ir::Unit::Grid;
  Register first = 0;
  Register size = 0;
  int threads = 0;  // The size, if the unit is Thread.
};

struct Program {
  std::vector<Instruction> code;  // The setup, which ends in a Stop, and then the body.
  uint32_t body = 0;
  std::vector<ir::Bits> registers;        // With the constants in place.
  std::vector<Register> setup_variables;  // The body may assign them, so each thread starts them afresh.
  std::vector<Site> sites;
  std::vector<Group> groups;
  std::vector<std::vector<Register>> register_lists;
  std::vector<GroupCode> group_codes;
  std::vector<RingCode> rings;
  std::vector<std::unique_ptr<ir::Op>> implied_ops;  // The barriers of a cluster's pipeline.
  std::vector<MachineOp> machine_ops;
  std::vector<std::unique_ptr<ir::ArrayInfo>> byte_arrays;  // What addresses index.
  std::vector<uint32_t> described;                          // A site of each storage that has descriptors.
  int async_cell_bytes = kChunkBytes;                       // The least that an asynchronous operation moves.
  uint32_t tile_count = 0;
  int64_t local_bytes = 0;
  int loop_depth = 0;
  bool has_narrow_barriers = false;  // Of less than a block.
  bool has_signals = false;          // See order.h. It implies the above.
};

// The program points into the kernel. Throws LaunchError for what only a GPU can run.
Program assemble(const ir::Function& kernel, bool traces);

}  // namespace safecuda::emulator

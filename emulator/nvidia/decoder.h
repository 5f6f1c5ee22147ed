// Names the operands of the instructions of target/instructions.def, once, as a kernel is assembled.
#pragma once

#include <deque>

#include "emulator/assembler/assembler.h"
#include "target/hardware.h"

namespace safecuda::emulator::nvidia {

// What ldmatrix, TMA and wgmma move at a time.
inline constexpr int kChunkBytes = kWideAccessBytes;

struct MachineOp {
  // The sites of its data in shared memory, of its mbarrier, and of its access or its tensor map's array.
  uint32_t address = 0;
  uint32_t barrier = 0;
  uint32_t access = 0;
  // The bytes to read, the block's rank, the parity, the barrier's id, or whether a Wgmma adds.
  Register number = 0;
  std::vector<Register> a;  // A product's factors: words, or one descriptor.
  std::vector<Register> b;
  std::vector<Register> values;  // What it packs, stores, accumulates or gives back,
  std::vector<ir::Type> types;   // and their types.
  Register results = 0;          // The first.
  bool ignores_sums = false;     // A Wgmma that is known not to add: its accumulators are only written.
  uint32_t storage = 0;          // A Descriptor's, counted from 1 in `MachineCode::described`.
};

struct MachineCode {
  std::vector<MachineOp> ops;
  std::deque<ir::ArrayInfo> byte_arrays;    // What addresses index.
  std::vector<uint32_t> described;          // A site of each storage that has descriptors.
  unsigned async_cell_bytes = kChunkBytes;  // The least that an asynchronous operation moves.
};

class Decoder final : public MachineDecoder {
 public:
  explicit Decoder(const ir::Function& kernel);

  void before(Assembler& assembler, const ir::Op& any) override;
  void add(Assembler& assembler, ir::OpId machine) override;
  const MachineCode& code() const { return code_; }

 private:
  struct Operands;

  MachineOp decode(Assembler& assembler, const ir::Op& op);
  uint32_t number_described(ir::OpId storage, uint32_t site);

  const ir::Function& kernel_;
  MachineCode code_;
  std::vector<bool> may_hold_token_;  // For each operation; see wgmmas.h.
  std::unordered_map<ir::OpId, uint32_t> described_;
};

}  // namespace safecuda::emulator::nvidia

// What the bytecode records of the tile and pipeline operations, which a group performs as one.
#pragma once

#include <vector>

#include "ir/op.h"

namespace safecuda::emulator {

using Register = uint32_t;

// The site reaches one element at a time, through registers of its own for the coordinates and the value.
struct BoxCode {
  uint32_t site = 0;
  Register guard = 0;
  std::vector<Register> origin{};
  std::vector<Register> low{};
  std::vector<Register> high{};
};

// The region of a Map, a Reduce or a Scan, which ends in a Stop.
struct FunctionCode {
  uint32_t start = 0;
  Register elements = 0;     // The first of one for each Element,
  Register coordinates = 0;  // and for each Coordinate.
  Register yielded = 0;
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

struct GroupCode {
  Register first_thread = 0;
  int threads = 1;
  std::vector<Register> operands{};  // For each of the operation's: a scalar's register, or a tile's number.
  std::vector<Register> uniform{};
  std::vector<BoxCode> boxes{};  // For each operand that is one.
  FunctionCode function{};
  std::optional<uint32_t> ring{};
  bool ends_body = false;  // Of a Produce or a Consume.
};

}  // namespace safecuda::emulator

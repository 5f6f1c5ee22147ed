// How the slots of one ring pass between its producer and its consumers.
//
// The counters and mbarriers of a ring are made at the top of the kernel and never end. A ring is empty when its
// scope is left, so the next time that it is entered they simply go on.
#pragma once

#include <memory>

#include "codegen/pipelines/rings.h"

namespace safecuda::codegen {

class HandOver {
 public:
  HandOver() = default;
  HandOver(const HandOver&) = delete;
  HandOver& operator=(const HandOver&) = delete;
  virtual ~HandOver() = default;

  // Where the ring is declared.
  virtual void open(Writer& writer) = 0;

  // Each `begin` gives the I32 number of the slot. `bytes`, unless it is 0, is all that TMA will bring.
  virtual ir::OpId begin_produce(Writer& writer, const Group& group, int bytes) = 0;
  virtual void end_produce(Writer& writer, const Group& group, int bytes) = 0;
  virtual ir::OpId begin_consume(Writer& writer, const Group& group, size_t consumer) = 0;
  virtual void end_consume(Writer& writer, const Group& group, size_t consumer, bool keeps_slot) = 0;

  // These two need mbarriers.
  virtual void release(Writer& writer, const Group& group, size_t consumer) = 0;
  virtual std::vector<ir::OpId> full_barrier(Writer& writer) = 0;  // The address, in a Produce.
};

bool needs_mbarriers(const Ring& ring);

// Appends the ring's counters and mbarriers. A block's barrier must follow those.
std::unique_ptr<HandOver> make_hand_over(Writer& top, const Ring& ring);

ir::OpId add_is_leader(Writer& writer, const Group& group);

}  // namespace safecuda::codegen

// How the slots of one ring pass between its producer and its consumers.
//
// The counters and mbarriers of a ring are made at the top of the kernel and never end. A ring is empty when
// its scope is left, so the next time that it is entered they simply go on.
#pragma once

#include <memory>

#include "codegen/pipelines/rings.h"

namespace safecuda::codegen {

// The threads that start the TMA of a ring for their group: its first warp, or else its first thread.
// A warp waits as one, because ptxas gives up its uniform registers once part of a warp has spun.
class Fillers {
 public:
  Fillers(Writer& top, const Party& producer);

  ir::OpId includes_thread() const { return includes_thread_; }
  void sync(Writer& writer) const;

  // Picks the one of them that acts for the next Produce.
  void elect(Writer& writer);
  void by_elected(Writer& writer, const Writer::Fill& fill) const;

 private:
  bool are_warp_;
  ir::OpId includes_thread_;
  ir::OpId is_elected_;
};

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
  virtual void end_produce(Writer& writer, int bytes) = 0;
  virtual ir::OpId begin_consume(Writer& writer, const Group& group, size_t consumer) = 0;
  virtual void end_consume(Writer& writer, size_t consumer, bool keeps_slot) = 0;

  // These need mbarriers.
  virtual void release(Writer& writer, size_t consumer) = 0;
  virtual std::vector<ir::OpId> full_barrier(Writer& writer) = 0;  // The address, in a Produce.
  virtual const Fillers& fillers() const = 0;
};

bool needs_mbarriers(const Ring& ring);

// Appends the ring's counters and mbarriers. A block's barrier must follow those.
std::unique_ptr<HandOver> make_hand_over(Writer& top, const Ring& ring);

}  // namespace safecuda::codegen

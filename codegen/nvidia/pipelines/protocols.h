// How the slots of one ring pass between its producer and its consumers.
//
// The counters and mbarriers of a ring are made at the top of the kernel and never end. A ring is empty when
// its scope is left, so the next time that it is entered they simply go on.
#pragma once

#include <memory>

#include "codegen/nvidia/instructions.h"
#include "codegen/nvidia/pipelines/rings.h"

namespace safecuda::codegen {

// The threads that start the TMA of a ring for their group: its first warp, or else its first thread.
// A warp waits as one, because ptxas gives up its uniform registers once part of a warp has spun.
class TmaIssuers {
 public:
  TmaIssuers(Builder& top, const RingEnd& producer);

  OpId includes_thread() const { return includes_thread_; }
  void sync(Builder& b) const {
    if (are_warp_) sync_warp(b);
  }

  // Picks the one of them that acts for the next Produce.
  void elect(Builder& b) { is_elected_ = are_warp_ ? issue(b, Instruction::Elect)[0] : b.boolean(true); }
  void by_elected(Builder& b, const Builder::Fill& fill) const {
    b.when(includes_thread_, [&] { b.when(is_elected_, fill); });
  }

 private:
  bool are_warp_;
  OpId includes_thread_;
  OpId is_elected_;
};

class RingProtocol {
 public:
  virtual ~RingProtocol() = default;

  // Where the ring is declared.
  virtual void open(Builder& b) = 0;

  // Each `begin` gives the I32 number of the slot. `bytes`, unless it is 0, is all that TMA will bring.
  virtual OpId begin_produce(Builder& b, const ThreadGroup& group, int bytes) = 0;
  virtual void end_produce(Builder& b, int bytes) = 0;
  virtual OpId begin_consume(Builder& b, const ThreadGroup& group, size_t consumer) = 0;
  virtual void end_consume(Builder& b, size_t consumer, bool keeps_slot) = 0;

  // These need mbarriers.
  virtual void release(Builder& b, size_t consumer) = 0;
  virtual Registers full_barrier(Builder& b) = 0;  // The address, in a Produce.
  virtual const TmaIssuers& issuers() const = 0;
};

bool needs_mbarriers(const Ring& ring);

// Appends the ring's counters and mbarriers. A block's barrier must follow those.
std::unique_ptr<RingProtocol> make_protocol(Builder& top, const Ring& ring);

}  // namespace safecuda::codegen

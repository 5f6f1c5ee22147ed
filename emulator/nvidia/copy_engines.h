// The models of cp.async and of TMA.
#pragma once

#include "emulator/nvidia/mbarriers.h"

namespace safecuda::emulator {

class CopyEngines {
 public:
  CopyEngines(Device& device, Mbarriers& barriers) : device_(device), barriers_(barriers) {}

  void copy(const Step& step);
  void commit_copies(const Step& step);
  void wait_for_copies(const Step& step);
  void arrive_after_copies(const Step& step);

  void load_box(const Step& step);
  void store_box(const Step& step);
  void commit_stores(const Step& step);
  void wait_for_stores(const Step& step, bool only_reads);

  void exit(const Block& block, const Clock& known);

 private:
  // One thread's.
  struct Queue {
    Agent stream = 0;
    Flights flights{};
    CommitGroups groups{};
  };
  using Queues = std::map<std::pair<int64_t, int>, Queue>;  // By block and thread.

  Queue& copies_of(const Step& step) { return queue_of(step, copies_, StreamKind::Copies); }
  Queue& stores_of(const Step& step) { return queue_of(step, stores_, StreamKind::StoreReads); }
  Queue& queue_of(const Step& step, Queues& queues, StreamKind kind);

  Device& device_;
  Mbarriers& barriers_;
  Queues copies_;
  Queues stores_;
};

}  // namespace safecuda::emulator

// The models of cp.async and of TMA.
#pragma once

#include "emulator/nvidia/mbarriers.h"

namespace safecuda::emulator::nvidia {

class CopyEngines {
 public:
  CopyEngines(Chip& chip, Mbarriers& barriers) : chip_(chip), barriers_(barriers) {}

  void copy(const Step& step);
  void arrive_after_copies(const Step& step);

  void load_box(const Step& step);
  void store_box(const Step& step);
  // For Copies, or for StoreReads.
  void commit(const Step& step, StreamKind kind);
  void wait(const Step& step, StreamKind kind);
  void exit(const Block& block, const Times& seen);

 private:
  // One thread's.
  struct CopyQueue {
    Agent stream = 0;
    Flights flights{};
    CommitGroups groups{};
  };

  CopyQueue& queue_of(const Step& step, StreamKind kind);

  Chip& chip_;
  Mbarriers& barriers_;
  std::map<int64_t, std::map<std::pair<StreamKind, int>, CopyQueue>> queues_;  // By block, kind and thread.
};

}  // namespace safecuda::emulator::nvidia

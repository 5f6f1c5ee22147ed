// Keeps the first fault of each kind.
#pragma once

#include "emulator/common/fault.h"
#include "emulator/core/block.h"

namespace safecuda::emulator {

class FaultLog {
 public:
  bool has(FaultKind kind) const { return (kinds_ & bit(kind)) != 0; }

  void add(Fault fault) {
    if (has(fault.kind)) return;
    kinds_ |= bit(fault.kind);
    faults_.push_back(std::move(fault));
  }

  // A fault may repeat in every thread, so its message is made only if it is kept.
  template <typename MakeMessage>
  void add(FaultKind kind, const ir::Op& op, const Thread& thread, MakeMessage message) {
    if (!has(kind)) add({kind, op.span, message(), thread.block(), thread.id});
  }

  const std::vector<Fault>& all() const { return faults_; }

 private:
  static unsigned bit(FaultKind kind) { return 1U << static_cast<unsigned>(kind); }

  std::vector<Fault> faults_;
  unsigned kinds_ = 0;
};

}  // namespace safecuda::emulator

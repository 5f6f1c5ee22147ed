// A host function that can be launched: scalar code on the host, which submits kernels to the caller's queue.
#pragma once

#include <map>

#include "runtime/launch/kernel.h"

namespace safecuda::runtime {

class HostFunction final : public Entry {
 public:
  // The kernel that each Launch operation starts.
  using Callees = std::map<ir::OpId, const Kernel*>;

  HostFunction(const ir::Function& function, std::shared_ptr<const Sources> sources, Callees callees,
               FactTesters testers)
      : Entry(function, std::move(sources), testers), callees_(std::move(callees)) {}

  // Waits only to read an array's element. Each kernel's arguments pass that kernel's launcher.
  void launch(std::span<const Argument> arguments, Queue& queue) const override;
  void throw_failed_check() const override;

  const Kernel& callee(ir::OpId launch) const { return *callees_.at(launch); }

 private:
  Callees callees_;
};

}  // namespace safecuda::runtime

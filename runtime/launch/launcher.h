// The launcher: checks a call's arguments against all that the proof assumed.
#pragma once

#include <memory>

#include "base/io/source.h"
#include "ir/launch/facts.h"
#include "ir/launch/launch.h"
#include "runtime/launch/inference.h"
#include "runtime/launch/layout.h"

namespace safecuda::runtime {

class Queue;

// A call whose arguments the launcher has admitted.
struct Binding {
  ir::Launch launch;                  // Under `block >= n`, the queue sets the grid.
  std::vector<ir::Bits> values;       // The setup's: see Launcher::value.
  std::vector<Dimension> dimensions;  // Of every array in turn: see Launcher::layout.

  // For a GPU, one for each of the plan's facts.
  std::span<const ir::FactArguments> facts{};
  // The queue's latest work is a kernel that leaves one of their verdicts, and they tell this one to wait.
  bool follows_a_test = false;
};

// Immutable, so any number of threads may use one. The function must outlive it. Arguments come one for each
// parameter. A missing one is a UsageError, and every other refusal a LaunchFault.
class Launcher {
 public:
  Launcher(const ir::Function& function, std::shared_ptr<const Sources> sources);

  Binding bind(std::span<const Argument> arguments, const Queue& queue) const;

  // Infers scalars and lays arrays out, for a caller that has yet to allocate them. An array may be a Shape
  // or Missing, and no address is looked at.
  Binding measure(std::span<const Argument> arguments) const;

  ArrayLayout layout(const Binding& binding, size_t parameter) const;
  std::vector<std::string> scalars(const Binding& binding) const;  // "n = 8192", for each field.
  ir::Bits value(const Binding& binding, ir::OpId setup_value) const {
    return binding.values[setup_.slot_of(setup_value)];
  }

  // Under `block >= n`: the largest count up to `wanted` that the plan admits, or else the least that it
  // does.
  int64_t choose_blocks(int64_t wanted) const;

  [[noreturn]] void refuse(Span span, const std::string& reason, const Binding* binding = nullptr) const {
    refuse({.span = span, .message = reason}, binding);
  }

 private:
  class Binder;

  [[noreturn]] void refuse(Diagnostic diagnostic, const Binding* binding) const;

  const ir::Function& function_;
  const std::vector<ir::Parameter>& parameters_;
  std::shared_ptr<const Sources> sources_;
  Setup setup_;
  Inference inference_;
  std::vector<size_t> first_dimensions_;  // By parameter, and then their total.
};

}  // namespace safecuda::runtime

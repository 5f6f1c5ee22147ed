// Places in a kernel at which both the checker's tracer and the CPU device say what a thread holds.
//
// Neither needs a hook for that. A probe is a `Uniform` for the one, which records its operand's term and all
// that is assumed there, and a `Printf` for the other.
#pragma once

#include <set>

#include "ir/function.h"
#include "tests/soundness/inputs.h"

namespace safecuda::soundness {

enum class Moment : uint8_t {
  Value,       // After an operation that the checker follows.
  Access,      // Before one, with its guard as the value.
  Barrier,     // Before one.
  BeforeLoop,  // Also stands for the loop's end.
  Top,         // Of an iteration.
  Latch,       // At its end.
  Ring,        // Before a declaration.
  SlotUse,     // Before a Produce or a Consume.
  SlotUseEnd,
};

struct ProbePlace {
  Moment moment = Moment::Value;
  ir::OpId subject;
  ir::OpId marker;              // Its Uniform.
  std::vector<ir::OpId> loops;  // Those around it, outermost first.
};

struct Probed {
  ir::Function function;
  std::vector<ProbePlace> probes;
};

// For the tracer.
Probed with_markers(const ir::Function& kernel);

struct Event {
  size_t probe = 0;
  int64_t block = 0;
  int thread = 0;
  ir::Wide value = 0;
  std::vector<int64_t> iterations{};  // Of the probe's loops.
  bool leaves_loop = false;  // Then the probe is the loop's own, and `value` iterations were finished.
};

struct Recording {
  std::vector<Event> events;  // In the order of the run.
  bool is_whole = false;      // Every thread came to its end.
};

// Follows these threads of the first few blocks.
Recording record(const ir::Function& kernel, const std::set<int>& threads, const Inputs& inputs);

}  // namespace safecuda::soundness

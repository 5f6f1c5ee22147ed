// Holds the checker's verdict on one program against what the devices see when they run it.
#pragma once

#include <functional>
#include <optional>
#include <set>

#include "tests/soundness/specimen.h"

namespace safecuda::soundness {

struct TrialSettings {
  int sizes = 6;            // The launches of each accepted kernel.
  bool only_form = false;   // Stops after the front end.
  bool on_gpu = false;      // Also compares each launch with a GPU's.
  std::string assembler;    // For the GPU: ptxas, or empty for the driver's own.
  int audit_period = 8;     // The checker's axioms are tested on one seed in so many, or on none for 0.
  bool examples = false;    // Replays the examples of a rejected program.
  bool rejections = false;  // Objects if a program that is right by construction is rejected.
  std::function<void()> on_gpu_hang;
};

struct Finding {
  std::string kind;  // A word or two that shrinking the program must not change.
  std::string details;
};

enum class Verdict : uint8_t { Accepted, Rejected, Malformed };

struct Trial {
  Verdict verdict = Verdict::Malformed;  // Which means that it has an error of syntax, name or type.
  std::string diagnostics{};
  int launches = 0;
  int compared_launches = 0;  // Whose results were held against those after lowering.
  int gpu_launches = 0;
  int64_t claims = 0;                 // Of the checker's, that a run bore out.
  std::set<std::string_view> axioms;  // That some of those came from.
  int examples_replayed = 0;
  std::optional<Finding> finding{};
};

// The seed chooses the arguments.
Trial try_specimen(const Specimen& specimen, uint64_t seed, const TrialSettings& settings);

// Drops lines and blocks while the trial still has a finding of the same kind.
Specimen shrink(Specimen specimen, uint64_t seed, const TrialSettings& settings);

}  // namespace safecuda::soundness

#include "tests/soundness/trial.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "checker/checker.h"
#include "codegen/codegen.h"
#include "emulator/emulator.h"
#include "frontend/frontend.h"
#include "ir/memory/shared_memory.h"
#include "ir/verify/verifier.h"
#include "runtime/cpu/cpu_queue.h"
#include "runtime/launch/launch_fault.h"
#include "tests/soundness/axioms/audit.h"
#include "tests/soundness/gpu.h"
#include "tests/soundness/host_run.h"
#include "tests/soundness/lag.h"

namespace safecuda::soundness {
namespace {

// Its example may have to be large.
bool needs_a_wrap(const Diagnostic& error) {
  const auto shows_one = [](const Note& note) { return note.message.starts_with("it takes this wrap"); };
  return error.code == Code::Overflow || std::ranges::any_of(error.notes, shows_one);
}

constexpr int64_t kSteps = 50'000;
// Lowering gives each thread loops of its own, so a run that ended before it gets more steps after it.
constexpr int64_t kLoweredSteps = 400'000;
constexpr int64_t kLongSteps = 30'000'000;
constexpr int kAuditedLaunches = 3;

struct Run {
  std::vector<std::byte> memory;
  std::vector<emulator::Fault> faults{};
  bool finished = true;

  bool has(emulator::FaultKind kind) const {
    return std::ranges::count(faults, kind, &emulator::Fault::kind) > 0;
  }
};

Run run_on_cpu(const ir::Function& kernel, const Inputs& inputs, int64_t steps) {
  Run run{inputs.memory};
  try {
    run.faults = emulator::run(kernel, inputs.launch_in(run.memory.data()), {.step_limit = steps});
  } catch (const emulator::StepLimitReached& limit) {
    run.faults = limit.faults;
    run.finished = false;
  }
  return run;
}

// What an accepted kernel must not do, in a word. Nothing promises that a spin ends.
std::optional<std::string> broken_promise(const emulator::Fault& fault, const ir::Function& kernel) {
  const auto spins_there = [&](const ir::Op& op) {
    return op.kind == ir::OpKind::Atomic && op.span == fault.span;
  };
  switch (fault.kind) {
    case emulator::FaultKind::FailedCheck:
    case emulator::FaultKind::UnwrittenRead: return std::nullopt;
    case emulator::FaultKind::OutOfBounds: return "bounds";
    case emulator::FaultKind::Race: return "race";
    case emulator::FaultKind::Divergence: return "divergence";
    case emulator::FaultKind::FalseFact: return "false fact";
    case emulator::FaultKind::Misuse: return "misuse";
    case emulator::FaultKind::Deadlock:
      return std::ranges::any_of(kernel.ops, spins_there) ? std::nullopt : std::optional("deadlock");
  }
  return std::nullopt;
}

// All that stands in a call that a loop makes.
std::set<ir::OpId> in_repeated_calls(const ir::Function& kernel) {
  std::set<ir::OpId> found;
  ir::walk(kernel, kernel.body, [&](ir::OpId loop) {
    if (!ir::is_loop(kernel[loop].kind)) return;
    ir::walk(kernel, {loop}, [&](ir::OpId call) {
      if (kernel[call].kind == ir::OpKind::Call)
        ir::walk(kernel, {call}, [&](ir::OpId id) { found.insert(id); });
    });
  });
  return found;
}

// Under --no-auto-sync the compiler orders only its own memory, and arrays that share bytes, as those of two
// calls may.
std::optional<Span> silent_barrier(const ir::Function& kernel) {
  const auto storages_at = [&](Span span) {
    std::set<ir::OpId> storages;
    ir::walk(kernel, kernel.body, [&](ir::OpId id) {
      if (ir::is_access(kernel[id].kind) && kernel[id].span == span)
        storages.insert(ir::access_parts(kernel, kernel[id]).storage);
    });
    return storages;
  };
  for (const ir::Op& op : kernel.ops) {
    if (op.kind != ir::OpKind::Barrier || !op.info<ir::BarrierInfo>().after.file) continue;
    const std::set<ir::OpId> storages = storages_at(op.info<ir::BarrierInfo>().after);
    if (storages.size() != 1 || storages != storages_at(op.info<ir::BarrierInfo>().before)) continue;
    const auto* info = std::get_if<ir::StorageInfo>(&kernel[*storages.begin()].attribute);
    if (info && !info->internal && !in_repeated_calls(kernel).contains(*storages.begin()))
      return op.info<ir::BarrierInfo>().before;
  }
  return std::nullopt;
}

Options options_of(const Specimen& specimen) {
  Options options{.auto_sync = !specimen.mentions("--no-auto-sync")};
  const std::string_view key = "// kernel: ";
  if (const size_t at = specimen.text.find(key); at != std::string::npos) {
    const size_t name = at + key.size();
    options.kernel = specimen.text.substr(name, specimen.text.find('\n', name) - name);
  }
  return options;
}

class Judge {
 public:
  Judge(const Specimen& specimen, uint64_t seed, const TrialSettings& settings)
      : specimen_(specimen),
        settings_(settings),
        options_(options_of(specimen)),
        dice_(seed),
        audits_(settings.audit_period > 0 && seed % settings.audit_period == 0) {}

  Trial judge() {
    try {
      compile();
      if (settings_.only_form) return trial_;
      trial_.verdict == Verdict::Accepted ? judge_accepted() : judge_rejected();
    } catch (const UsageError& error) {
      if (trial_.verdict == Verdict::Accepted) throw;
      if (specimen_.is_generated) find("malformed", error.what());
    } catch (const std::exception& error) {
      find("exception", error.what());
    }
    return trial_;
  }

 private:
  void find(std::string kind, std::string details) {
    if (!trial_.finding) trial_.finding = {std::move(kind), std::move(details)};
  }

  void compile() {
    const FileId file = sources_->add(specimen_.path.string(), specimen_.text);
    module_ = frontend::elaborate(*sources_, file, options_, diagnostics_);
    for (const ir::Function& function : module_.functions) ir::verify(function);
    if (!settings_.only_form) checker::check(module_, options_, diagnostics_);
    trial_.diagnostics = render(diagnostics_, *sources_);
    const bool is_malformed = std::ranges::any_of(diagnostics_.all(), [](const Diagnostic& diagnostic) {
      return diagnostic.severity == Severity::Error && diagnostic.code <= Code::Type;
    });
    if (is_malformed && specimen_.is_generated) find("malformed", trial_.diagnostics);
    if (!is_malformed)
      trial_.verdict = diagnostics_.error_count() == 0 ? Verdict::Accepted : Verdict::Rejected;
  }

  void judge_accepted() {
    if (specimen_.mentions("unsafe {")) return;
    if (specimen_.mentions(kHostComment)) return try_host();
    for (const ir::Function& kernel : module_.functions) {
      if (kernel.kind == ir::FunctionKind::Kernel && !calls_a_prototype(kernel)) try_kernel(kernel);
    }
  }

  std::string shown_at(Span span, const std::string& message) const {
    return render_without_code(Diagnostic{.span = span, .message = message}, *sources_);
  }

  void try_host() {
    const runtime::Program program = load(module_, *sources_, *options_.target);
    const runtime::Entry& host = *program.entries().back();
    for (int size = 0; size < settings_.sizes && !trial_.finding; size++) {
      const std::optional<Inputs> inputs = random_inputs(host.function(), host.launcher(), {true}, dice_);
      if (!inputs) return;
      const HostRun before = run_host(host, specimen_, *inputs, false);
      const HostRun after = run_host(host, specimen_, *inputs, true);
      trial_.launches++;
      for (const HostRun* run : {&before, &after}) {
        if (run->finding) find(run->finding->kind, run->finding->details + "\nwith " + inputs->description);
        test_verdict(run->memory, *inputs, "");
      }
      if (!before.finished) continue;
      trial_.compared_launches++;
      compare({before.memory}, after.memory, !after.finished, *inputs, "lowering");
    }
  }

  void test_verdict(const std::vector<std::byte>& memory, const Inputs& inputs, std::string_view stage) {
    if (const int32_t number = inputs.verdict_in(memory); number != 0) {
      find(fmt::format("wrong value{}", stage),
           fmt::format("the program's test number {} fails with {}", number, inputs.description));
    }
  }

  static bool calls_a_prototype(const ir::Function& kernel) {
    return std::ranges::any_of(kernel.ops, [](const ir::Op& op) {
      return op.kind == ir::OpKind::Call && !op.info<ir::CallInfo>().has_body;
    });
  }

  // Lowering chooses the grouping, and with it the rounding. It also chooses a sort's order of NaNs.
  static bool folds_floats(const ir::Function& kernel) {
    return std::ranges::any_of(kernel.ops, [](const ir::Op& op) {
      return (op.kind == ir::OpKind::Reduce || op.kind == ir::OpKind::Scan || op.kind == ir::OpKind::Member ||
              op.kind == ir::OpKind::Mma || op.kind == ir::OpKind::Sort) &&
             ir::is_float(op.type);
    });
  }

  void try_kernel(const ir::Function& kernel) {
    ir::verify(kernel);
    rounds_freely_ = folds_floats(kernel);
    Diagnostics overruns;
    const ir::Function lowered = codegen::lower(kernel, *options_.target, ir::Variant::General, overruns);
    if (overruns.error_count() > 0) return;
    const std::optional<ir::Function> aligned = aligned_variant(kernel);
    const std::optional<ir::Function> lagging = with_lag(kernel);
    if (const std::optional<Span> span = options_.auto_sync ? std::nullopt : silent_barrier(kernel))
      find("silent barrier",
           shown_at(*span, "a barrier was inserted before this, between uses of one array"));
    const runtime::Launcher launcher(kernel, sources_);
    std::optional<GpuRunner> gpu;
    if (settings_.on_gpu && specimen_.is_deterministic)
      gpu.emplace(kernel, lowered, sources_, *options_.target, settings_.assembler);
    std::optional<Audit> audit;
    if (audits_) audit.emplace(kernel, options_);
    InputStyle style{specimen_.mentions(kRealsComment)};
    bool has_run_long = false;
    for (int size = 0; size < settings_.sizes && !trial_.finding; size++) {
      // Each alignment is one more compilation for a GPU.
      if (size == 0 || !gpu) style.is_aligned = !dice_.one_in(6);
      const std::optional<Inputs> inputs = random_inputs(kernel, launcher, style, dice_);
      if (!inputs) break;
      const Run before = run_soundly(kernel, *inputs, kSteps, "");
      trial_.launches++;
      if (audit && size < kAuditedLaunches && !trial_.finding) test_axioms(*audit, *inputs);
      if (!before.finished && std::exchange(has_run_long, true)) continue;
      const bool is_compared = try_rewritten(lowered, *inputs, before, "lowering");
      if (lagging) try_rewritten(*lagging, *inputs, before, "lag");
      if (aligned && inputs->is_aligned) try_rewritten(*aligned, *inputs, before, "lowering");
      if (!is_compared) continue;
      trial_.compared_launches++;
      // A GPU chooses thousands of blocks, which are slow to follow.
      if (gpu && (!kernel.plan.grid.empty() || trial_.gpu_launches == 0))
        compare_with_gpu(*gpu, kernel, *inputs, before);
    }
    if (!audit) return;
    trial_.claims += audit->claims();
    trial_.axioms.insert(audit->axioms().begin(), audit->axioms().end());
  }

  void test_axioms(Audit& audit, const Inputs& inputs) {
    Dice dice(trial_.launches);  // The inputs do not depend on whether there is an audit.
    if (const std::optional<Falsehood> falsehood = audit.test(inputs, dice))
      find("false axiom", shown_at(falsehood->span, falsehood->message) + "with " + inputs.description);
  }

  // Only that variant has TMA and multicast. Nothing unless aligned arrays are enough for it.
  std::optional<ir::Function> aligned_variant(const ir::Function& kernel) const {
    if (!ir::has_tiles_or_teams(kernel)) return std::nullopt;
    Diagnostics overruns;
    ir::Function aligned = codegen::lower(kernel, *options_.target, ir::Variant::Aligned, overruns);
    if (overruns.error_count() > 0 || aligned.plan.tensor_maps.empty() ||
        !codegen::alignment_needs(aligned).strides.empty())
      return std::nullopt;
    return aligned;
  }

  // Whether the results could be compared.
  bool try_rewritten(const ir::Function& rewritten, const Inputs& inputs, const Run& before,
                     std::string_view change) {
    const Run after = run_soundly(rewritten, inputs, before.finished ? kLoweredSteps : kSteps,
                                  fmt::format(" after {}", change));
    if (!is_comparable(before) || !after.finished) return false;
    compare(before, after.memory, after.has(emulator::FaultKind::FailedCheck), inputs, change);
    return true;
  }

  Run run_soundly(const ir::Function& kernel, const Inputs& inputs, int64_t steps, std::string_view stage) {
    Run run = run_on_cpu(kernel, inputs, steps);
    for (const emulator::Fault& fault : run.faults) {
      if (const std::optional<std::string> promise = broken_promise(fault, kernel)) {
        find(fmt::format("{}{}", *promise, stage),
             fmt::format("{}with {}", render_without_code(runtime::describe(fault, kernel.name), *sources_),
                         inputs.description));
      }
    }
    // Shared memory starts as zero. Only a slot, or an array that opts out, may be read unwritten.
    if (run.has(emulator::FaultKind::UnwrittenRead) && specimen_.is_generated &&
        !specimen_.mentions("pipeline<") && !specimen_.mentions("= unwritten"))
      find(fmt::format("unwritten read{}", stage), "with " + inputs.description);
    // A failed check skips an access, after which a value may be anything.
    if (!run.has(emulator::FaultKind::FailedCheck)) test_verdict(run.memory, inputs, stage);
    return run;
  }

  bool is_comparable(const Run& run) const {
    return run.finished && specimen_.is_deterministic && !rounds_freely_ &&
           !run.has(emulator::FaultKind::UnwrittenRead) && !run.has(emulator::FaultKind::Deadlock) &&
           !trial_.finding;
  }

  void compare(const Run& run, const std::vector<std::byte>& memory, bool failed_a_check,
               const Inputs& inputs, std::string_view other) {
    std::string difference = inputs.difference(run.memory, memory);
    if (difference.empty() && failed_a_check != run.has(emulator::FaultKind::FailedCheck))
      difference = "in whether a check fails";
    if (!difference.empty())
      find(fmt::format("{} differs", other), fmt::format("{} with {}", difference, inputs.description));
  }

  // A kernel that ends on the CPU device's few blocks may spin for ever on the GPU's thousands.
  void compare_with_gpu(const GpuRunner& gpu, const ir::Function& kernel, const Inputs& inputs,
                        Run expected) {
    Inputs regridded = inputs;
    const auto ends_on_cpu = [&](std::array<int64_t, 3> grid) {
      if (std::exchange(regridded.launch.grid, grid) != grid)
        expected = run_soundly(kernel, regridded, kLongSteps, "");
      return is_comparable(expected);
    };
    const std::optional<GpuRun> on_gpu = gpu.run(inputs, ends_on_cpu, settings_.on_gpu_hang);
    if (!on_gpu) return;
    compare(expected, on_gpu->memory, on_gpu->failed_a_check, regridded, "GPU");
    trial_.gpu_launches++;
  }

  void judge_rejected() {
    for (const Diagnostic& error : diagnostics_.all()) {
      if (error.severity != Severity::Error) continue;
      if (settings_.rejections && specimen_.is_right) {
        find(fmt::format("needless {}", name_of(error.code)), render(error, *sources_));
      }
      if (settings_.examples) replay(error);
    }
  }

  void replay(const Diagnostic& error) {
    if (error.code != Code::Race && error.code != Code::Bounds && error.code != Code::Overflow &&
        error.code != Code::Deadlock)
      return;
    const auto object = [&](std::string kind, std::string_view reason) {
      find(std::move(kind), fmt::format("{}{}", render(error, *sources_), reason));
    };
    if (!error.example || !error.example->complete) return;
    const auto kernel = std::ranges::find(module_.functions, error.example->function, &ir::Function::name);
    if (kernel == module_.functions.end()) return object("untrue example", "it names no function");
    if (kernel->kind != ir::FunctionKind::Kernel) return;
    try {
      const std::optional<Inputs> inputs =
          inputs_of(*error.example, *kernel, runtime::Launcher(*kernel, sources_));
      const Run run = inputs ? run_on_cpu(*kernel, *inputs, kLongSteps) : Run{.finished = false};
      if (shows(run, error.code)) {
        trial_.examples_replayed++;
      } else if (run.finished && !run.has(emulator::FaultKind::Divergence)) {
        object("untrue example", "the CPU device sees no such fault with " + inputs->description);
      } else if (!run.finished && !needs_a_wrap(error)) {
        object("large example", "it is too large to run");
      }
    } catch (const runtime::LaunchFault& refusal) {
      object("untrue example", refusal.what());
    }
  }

  // What wraps then breaks whichever obligation relied on it.
  static bool shows(const Run& run, Code code) {
    const bool leaves_bounds =
        run.has(emulator::FaultKind::FailedCheck) || run.has(emulator::FaultKind::OutOfBounds);
    if (code == Code::Overflow)
      return leaves_bounds || run.has(emulator::FaultKind::Race) || run.has(emulator::FaultKind::FalseFact) ||
             run.has(emulator::FaultKind::Deadlock);
    if (code == Code::Deadlock) return run.has(emulator::FaultKind::Deadlock);
    return code == Code::Race ? run.has(emulator::FaultKind::Race) : leaves_bounds;
  }

  const Specimen& specimen_;
  const TrialSettings& settings_;
  Options options_;
  Dice dice_;
  bool audits_;
  std::shared_ptr<Sources> sources_ = std::make_shared<Sources>();
  Diagnostics diagnostics_;
  ir::Module module_;
  bool rounds_freely_ = false;
  Trial trial_;
};

}  // namespace

Trial try_specimen(const Specimen& specimen, uint64_t seed, const TrialSettings& settings) {
  return Judge(specimen, seed, settings).judge();
}

}  // namespace safecuda::soundness

#include "report/recorder.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "base/error.h"
#include "codegen/nvidia/barrier_plan.h"
#include "report/words.h"
#include "runtime/launch/kernel.h"

namespace safecuda::report {
namespace {

constexpr Sampling kSampling{
    .effort = {.steps = 100'000'000, .whole_trips = 32, .loop_steps = 300'000, .samples = 4},
    .blocks = 64,
    .steps = 20'000'000};
constexpr int kPicturedBlocks = 3;
constexpr int kMaxLaunches = 10'000;
constexpr int kMaxGuesses = 100'000;
constexpr size_t kMaxKernels = 64;

// Allocations lie further apart than an array can span.
constexpr int kAllocationBits = 41;

struct TooLong {};

size_t allocation_of(ir::Bits address) { return (address >> kAllocationBits) - 1; }
int64_t offset_of(ir::Bits address) {
  return static_cast<int64_t>(address % (ir::Bits{1} << kAllocationBits));
}
ir::Bits bits_of(const void* address) { return reinterpret_cast<uintptr_t>(address); }

// Lowering makes branches of its own.
void keep_the_sources_branches(std::vector<Branch>& branches, const ir::Function& checked) {
  std::set<std::pair<Span, bool>> written;
  for (const ir::Op& op : checked.ops) {
    if (op.kind == ir::OpKind::If || op.kind == ir::OpKind::For)
      written.emplace(op.span, op.kind == ir::OpKind::For);
  }
  std::erase_if(branches, [&](const Branch& branch) {
    return !written.contains({branch.span, branch.is_loop}) || branch.divergent == 0;
  });
}

std::vector<std::string> remarks_on(const KernelReport& report, const ir::Function& lowered) {
  const Shortcuts& shortcuts = report.profile.shortcuts;
  const int64_t ran = std::ssize(report.profile.blocks);
  std::vector<std::string> remarks = {
      (ran == report.blocks() ? "Counted over every block"
                              : fmt::format("Counted over {} of the blocks, and scaled to all", ran)) +
      (shortcuts.sampled_loops ? ", with a few trips standing for each long loop." : ".")};
  if (shortcuts.stopped)
    remarks.emplace_back("A block ran too long to follow, so the totals and times are too low.");
  if (shortcuts.skipped_waits) remarks.emplace_back("A loop that waits on memory counts as one trip.");
  std::vector<std::string_view> arrays;
  for (const ir::OpId array : shortcuts.made_up)
    arrays.emplace_back(lowered[array].info<ir::ArrayInfo>().name);
  if (!arrays.empty()) {
    remarks.push_back(fmt::format(
        "Addresses or branches of the compiled kernel depend on `{}`, for which random values stand.",
        fmt::join(arrays, "`, `")));
  }
  if (!lowered.plan.facts.empty())
    remarks.emplace_back("The launch also tests the kernel's facts, which these figures leave out.");
  if (report.variant == ir::Variant::General)
    remarks.emplace_back(
        "An array or its rows do not start at multiples of 16 bytes, so the general variant runs.");
  if (report.estimate.fits_in_cache)
    remarks.emplace_back("The data fits in the L2 cache, and is taken to be there.");
  if (!report.registers)
    remarks.emplace_back("Without ptxas, registers are not known, and limit nothing here.");
  return remarks;
}

}  // namespace

bool EntryReport::is_whole() const {
  return !is_cut && !is_guessed && std::ranges::none_of(kernels, [](const KernelReport& kernel) {
    return kernel.profile.shortcuts.stopped;
  });
}

void* imaginary_address(size_t allocation) {
  return std::bit_cast<void*>((allocation + 1) << kAllocationBits);
}

Recorder::Recorder(const Gpu& gpu, Detail detail)
    : gpu_(gpu), detail_(detail), assembles_(detail != Detail::Bound && driver::has_ptxas()) {}

EntryReport Recorder::record(const runtime::Entry& entry, const std::function<void()>& launch) {
  EntryReport report{entry.function().name, entry.function().kind == ir::FunctionKind::Host};
  launches_ = 0;
  guesses_ = 0;
  try {
    launch();
  } catch (const TooLong&) {
    report.is_cut = true;
  } catch (const LaunchError&) {
    // What a host function reads of a kernel's results is not real, so neither need be a fault that follows.
    if (guesses_ == 0) throw;
    report.is_cut = true;
  }
  report.kernels = std::exchange(kernels_, {});
  report.is_guessed = guesses_ > 0;
  for (KernelReport& kernel : report.kernels) {
    report.bound_seconds += kernel.estimate.bound.seconds * kernel.launches;
    report.predicted_seconds += kernel.estimate.seconds * kernel.launches;
    if (report.is_guessed)
      kernel.remarks.push_back(
          fmt::format("`{}` reads elements that are not known here, for which 0 stands.", report.name));
  }
  return report;
}

runtime::Queue::Memory Recorder::allocate(int64_t bytes) {
  allocations_.emplace_back();
  return {bytes == 0 ? nullptr : imaginary_address(allocations_.size() - 1), {this}};
}

void Recorder::zero(void* to, int64_t bytes) {
  if (bytes != 0) allocations_[allocation_of(bits_of(to))] = {.is_zeroed = true};
}

void Recorder::copy(void* to, const void* /*from*/, int64_t bytes) {
  if (bytes != 0) allocations_[allocation_of(bits_of(to))] = {};
}

void Recorder::write(void* to, const void* host, int64_t bytes) {
  if (bytes == 0) return;
  auto& written = allocations_[allocation_of(bits_of(to))].written;
  const int64_t offset = offset_of(bits_of(to));
  auto run = written.lower_bound(offset);
  if (run == written.end() || offset > run->first + std::ssize(run->second))
    run = written.try_emplace(offset).first;
  run->second.replace(offset - run->first, bytes, static_cast<const char*>(host), bytes);
}

// The host reads one element at a time.
void Recorder::read(void* host, const void* from, int64_t bytes) {
  const std::optional<ir::Bits> known = element_at(bits_of(from), static_cast<int>(bytes));
  if (!known && ++guesses_ > kMaxGuesses) throw TooLong();
  const ir::Bits bits = known.value_or(0);
  std::memcpy(host, &bits, std::min<size_t>(bytes, sizeof bits));
}

std::optional<ir::Bits> Recorder::element_at(ir::Bits address, int bytes) const {
  if (allocation_of(address) >= allocations_.size()) return std::nullopt;
  const Allocation& allocation = allocations_[allocation_of(address)];
  const int64_t offset = offset_of(address);
  ir::Bits bits = 0;
  const auto run = allocation.written.lower_bound(offset);
  if (run == allocation.written.end() || offset + bytes > run->first + std::ssize(run->second))
    return allocation.is_zeroed ? std::optional(bits) : std::nullopt;
  std::memcpy(&bits, &run->second[offset - run->first], std::min<size_t>(bytes, sizeof bits));
  return bits;
}

// What a kernel may have written is no longer known.
void Recorder::submit(const runtime::Kernel& kernel, runtime::Binding& binding) {
  const ir::Plan& plan = kernel.function().plan;
  const std::vector<std::string> scalars = kernel.launcher().scalars(binding);
  const auto same = std::ranges::find_if(kernels_, [&](const KernelReport& report) {
    return report.name == kernel.function().name && report.arguments == scalars;
  });
  if (++launches_ > kMaxLaunches || (same == kernels_.end() && kernels_.size() == kMaxKernels))
    throw TooLong();
  if (same != kernels_.end()) {
    same->launches++;
  } else {
    kernels_.push_back(report_on(kernel, binding));
    kernels_.back().arguments = scalars;
  }
  for (size_t i = 0; i < plan.parameters.size(); i++) {
    const ir::BoundArgument& argument = binding.launch.arguments[i];
    if (plan.parameters[i].writable && argument.bytes != 0)
      allocations_[allocation_of(bits_of(argument.data))] = {};
  }
}

KernelReport Recorder::report_on(const runtime::Kernel& kernel, runtime::Binding& binding) {
  const ir::Function& checked = kernel.function();
  KernelReport report{.name = checked.name,
                      .span = checked.span,
                      .threads = checked.plan.threads,
                      .variant = kernel.variant_for(binding)};
  const ir::Function& lowered = kernel.image().lowered_as(report.variant);
  std::optional<int> registers;
  if (assembles_) {
    const ir::CompiledKernel& code = kernel.code(report.variant);
    if (!registers_.contains(&code))
      registers_[&code] = driver::assemble(code.ptx, kernel.target()).registers();
    report.registers = registers_[&code];
    registers = report.registers->count;
  }
  const int64_t shared_bytes = codegen::plan_barriers(lowered).shared_bytes;
  report.occupancy = occupancy_of(kernel.target(), report.threads, registers, shared_bytes);
  if (checked.plan.grid.empty())
    binding.launch.grid[0] =
        kernel.launcher().choose_blocks(report.occupancy.blocks() * gpu_.multiprocessors);
  report.grid = binding.launch.grid;

  const ElementReader read = [this](ir::Bits address, ir::Type type) -> std::optional<ir::Bits> {
    const std::optional<ir::Bits> bytes = element_at(address, ir::size_of(type));
    return bytes ? std::optional(ir::load_scalar(type, &*bytes).bits) : std::nullopt;
  };
  const ir::AlignmentNeeds aligned =
      report.variant == ir::Variant::Aligned ? kernel.image().alignment : ir::AlignmentNeeds{};
  Sampling sampling = kSampling;
  sampling.caches =
      cache_shares(gpu_, kernel.target(), report.blocks(), report.occupancy.blocks(), shared_bytes);
  if (detail_ == Detail::Pictures) {
    sampling.pictured_blocks = kPicturedBlocks;
    report.timeline = timeline_of({checked, binding.launch, {}, read});
  }
  const std::string_view ptx =
      detail_ == Detail::Bound ? std::string_view() : kernel.code(report.variant).ptx;
  report.profile = profile_of({lowered, binding.launch, aligned, read, ptx}, *kernel.sources(), sampling);
  keep_the_sources_branches(report.profile.branches, checked);
  report.estimate = estimate_of(report.profile.work, gpu_, report.blocks(), report.occupancy.blocks());
  if (detail_ != Detail::Bound)
    report.structure = structure_of(checked, lowered, *kernel.sources(), kernel.target(), registers);
  report.remarks = remarks_on(report, lowered);
  return report;
}

}  // namespace safecuda::report

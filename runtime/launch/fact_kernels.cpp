#include "runtime/launch/fact_kernels.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

namespace safecuda::runtime {
namespace {

using ir::FactKind;

constexpr int64_t kMostInSharedTable = 4096;  // As `hash_few` requires.

// A rank of 0 stands for packed elements.
std::string instance_of(std::string_view kernel, ir::Type type, size_t rank, const Target& target) {
  return fmt::format("{}<{}, {}, {}>", kernel, ir::name_of(type), rank, target.can_start_early());
}

Argument long_argument(int64_t value) { return Argument::of(ir::integer_scalar(ir::Type::I64, value)); }

Argument buffer_argument(void* data, int64_t bytes, const Queue& queue) {
  return {.kind = Argument::Kind::Buffer, .data = data, .bytes = bytes, .memory = queue.memory()};
}

// As `Layout<rank>` lies in memory: the extents, and then the strides.
std::vector<int64_t> layout_members(const Elements& elements, size_t rank) {
  std::vector<int64_t> members(2 * std::max<size_t>(rank, 1), 1);
  for (size_t d = 0; d < elements.dimensions.size(); d++) {
    members[d] = elements.dimensions[d].extent;
    members[rank + d] = elements.dimensions[d].stride;
  }
  return members;
}

// The least and the most that an element may be, in its own type. Where none may be, they are crossed.
std::array<ir::Scalar, 2> range_of(const BoundFact& fact) {
  const ir::Type type = fact.elements.type;
  ir::Wide least = ir::min_of(type);
  ir::Wide most = ir::max_of(type);
  if (fact.kind == FactKind::Within) {
    least = std::max<ir::Wide>(least, fact.low);
    most = std::min(most, ir::Wide{fact.high} - 1);
  }
  if (least > most) return {ir::integer_scalar(type, 1), ir::integer_scalar(type, 0)};
  return {ir::integer_scalar(type, least), ir::integer_scalar(type, most)};
}

// Twice as many as there can be values.
int64_t slots_for(const Elements& elements) {
  return 2 * static_cast<int64_t>(std::min<ir::Wide>(elements.count, ir::max_of(elements.type) + 1));
}

uint64_t random_seed() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

}  // namespace

FactKernels::FactKernels(std::shared_ptr<const Image> image, const Target& target,
                         CompileVariant compile_variant, CompileFactKernel compile, const Backend& backend)
    : image_(std::move(image)),
      target_(target),
      compile_variant_(std::move(compile_variant)),
      compile_(std::move(compile)),
      backend_(backend),
      seed_(random_seed()) {}

std::set<std::string> FactKernels::names_for(const Image& image, const Target& target) {
  std::set<std::string> names;
  for (const EntryImage& entry : image.entries) {
    for (const ir::ArrayFact& fact : entry.checked.plan.facts) {
      const ir::Parameter& array = entry.checked.plan.parameters[fact.parameter];
      const auto add = [&](std::string_view kernel) {
        for (const size_t rank : {size_t{0}, array.strides.size()})
          names.insert(instance_of(kernel, array.fields[0].type, rank, target));
      };
      add(fact.kind == FactKind::Distinct ? "hash_few" : "scan");
      if (fact.kind == FactKind::Distinct) add("hash_many");
    }
  }
  return names;
}

const Kernel& FactKernels::kernel(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<const Kernel>& kernel = kernels_[name];
  if (kernel) return *kernel;
  std::shared_ptr<const FactKernelImage> found;
  const std::vector<FactKernelImage>& held = image_->fact_kernels;
  if (const auto at = std::ranges::find(held, name, &FactKernelImage::name); at != held.end()) {
    found = {image_, &*at};
  } else if (compile_) {
    found = std::make_shared<const FactKernelImage>(compile_(name, target_));
  } else {
    throw LaunchError("the program was loaded without the GPU code that tests its facts");
  }
  kernel =
      std::make_unique<const Kernel>(found->entry, std::shared_ptr<const Sources>(found, &found->sources),
                                     target_, compile_variant_, backend_);
  return *kernel;
}

Queue::Memory FactKernels::test(std::span<const BoundFact> facts, size_t rank, ir::Verdict* verdicts,
                                Queue& queue) const {
  const Elements& elements = facts.front().elements;
  if (elements.are_packed()) rank = 0;
  const bool hashes = facts.front().kind == FactKind::Distinct;
  const bool has_table = hashes && elements.count > kMostInSharedTable;
  const Kernel& tester = kernel(instance_of(has_table ? "hash_many"
                                            : hashes  ? "hash_few"
                                                      : "scan",
                                            elements.type, rank, target_));

  std::vector<int64_t> layout = layout_members(elements, rank);
  std::vector<Argument> arguments = {
      long_argument(elements.count), long_argument(elements.bytes / ir::size_of(elements.type)),
      buffer_argument(elements.data, elements.bytes, queue),
      Argument::of_bytes({reinterpret_cast<char*>(layout.data()), std::span(layout).size_bytes()})};
  if (hashes) {
    arguments.push_back(Argument::of({ir::Type::U64, seed_}));
  } else {
    for (const ir::Scalar bound : range_of(facts.front())) arguments.push_back(Argument::of(bound));
    arguments.push_back(long_argument(facts.back().kind == FactKind::Ascending ? 1 : 0));
    arguments.push_back(long_argument(std::ssize(facts)));
  }
  const int64_t table_bytes = has_table ? slots_for(elements) * ir::size_of(ir::Type::U64) : 0;
  Queue::Memory table = queue.allocate(table_bytes);
  if (has_table) {
    queue.zero(table.get(), table_bytes);
    arguments.push_back(long_argument(slots_for(elements)));
    arguments.push_back(buffer_argument(table.get(), table_bytes, queue));
  }
  const auto verdict_bytes = static_cast<int64_t>(facts.size() * sizeof(ir::Verdict));
  arguments.push_back(buffer_argument(verdicts, verdict_bytes, queue));

  Binding binding = tester.launcher().bind(arguments, queue);
  if (binding.launch.grid[0] > 1) queue.zero(verdicts, verdict_bytes);
  queue.submit(tester, binding);
  return table;
}

}  // namespace safecuda::runtime

// The kernels that test a program's facts on a GPU. driver/fact_kernels.scu has their source.
#pragma once

#include <map>
#include <set>

#include "runtime/launch/fact.h"
#include "runtime/launch/kernel.h"

namespace safecuda::runtime {

using CompileFactKernel = std::function<FactKernelImage(const std::string& name, const Target&)>;

// Any number of threads may use one. The image must outlive it.
class FactKernels {
 public:
  FactKernels(std::shared_ptr<const Image> image, const Target& target, CompileVariant compile_variant,
              CompileFactKernel compile, const Backend& backend);

  // All that launches of the image's entry points can need.
  static std::set<std::string> names_for(const Image& image, const Target& target);

  // Queues the test of one fact, or of a `within` and then an `ascending` of the same elements, and leaves a
  // verdict for each. `rank` is the parameter's. Gives the test's scratch.
  Queue::Memory test(std::span<const BoundFact> facts, size_t rank, ir::Verdict* verdicts,
                     Queue& queue) const;

 private:
  const Kernel& kernel(const std::string& name) const;

  std::shared_ptr<const Image> image_;
  const Target& target_;
  CompileVariant compile_variant_;
  CompileFactKernel compile_;
  const Backend& backend_;
  uint64_t seed_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::unique_ptr<const Kernel>> kernels_;
};

}  // namespace safecuda::runtime

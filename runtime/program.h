// A loaded program: the entry points of an image.
#pragma once

#include "runtime/launch/fact_kernels.h"

namespace safecuda::runtime {

class Program {
 public:
  // Without the compilers, a GPU can run only the code that the image holds.
  explicit Program(Image image, const CompileVariant& compile = {},
                   const CompileFactKernel& compile_fact_kernel = {});

  const Image& image() const { return *image_; }
  const Target& target() const { return *target_; }

  // In the image's order, without the kernels that only its host functions can launch.
  const std::vector<const Entry*>& entries() const { return entries_; }
  // A template's arguments may be left out where one entry point has the name, and the whole name where the
  // program has one entry point. Throws UsageError, listing the names.
  const Entry& entry(std::string_view name) const;

  // Waits for the queue, and throws a run-time check that has failed: this program's, or else one in a graph
  // whose program has been dropped.
  void wait(Queue& queue) const;

 private:
  std::shared_ptr<const Image> image_;
  const Target* target_;
  std::unique_ptr<const FactKernels> fact_kernels_;  // Only if an entry point has facts.
  std::vector<std::unique_ptr<Entry>> functions_;
  std::vector<const Entry*> entries_;
};

// "gemm" for "gemm<128, 256>".
std::string_view without_template_arguments(std::string_view name);

}  // namespace safecuda::runtime

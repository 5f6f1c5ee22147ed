// A kernel that can be launched on any device.
#pragma once

#include <mutex>

#include "runtime/image/image.h"
#include "runtime/launch/backend.h"
#include "runtime/launch/entry.h"

namespace safecuda::runtime {

class KnownFacts;

using CompileVariant = std::function<ir::CompiledKernel(const ir::Function& lowered, const Sources&,
                                                        const Target&, ir::Variant)>;

class Kernel final : public Entry {
 public:
  // The image must outlive it, and any failed check that it leaves. That holds `sources`, which may own the
  // image.
  Kernel(const EntryImage& image, std::shared_ptr<const Sources> sources, const Target& target,
         CompileVariant compile, const Backend& backend, FactTesters testers = {});

  void launch(std::span<const Argument> arguments, Queue& queue) const override;
  void launch(std::span<const Argument> arguments, KnownFacts& known) const;  // As part of a call.
  void throw_failed_check() const override;

  const EntryImage& image() const { return image_; }
  const Target& target() const { return target_; }
  bool is_aligned(const Binding& binding) const;  // As the image's `alignment` needs.
  ir::Variant variant_for(const Binding& binding) const;
  const ir::CompiledKernel& code(ir::Variant variant) const;
  GpuKernel& on_gpu() const { return *on_gpu_; }  // The back end's own.

 private:
  const EntryImage& image_;
  const Target& target_;
  CompileVariant compile_;
  mutable std::mutex compiling_;
  mutable std::array<std::optional<ir::CompiledKernel>, 2> compiled_;
  std::unique_ptr<GpuKernel> on_gpu_;
};

}  // namespace safecuda::runtime

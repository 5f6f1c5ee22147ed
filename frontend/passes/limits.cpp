// Refuses what a host function, or the memory that a GPU gives a thread, cannot hold.
#include "base/limits.h"

#include <fmt/format.h>

#include "base/numbers.h"
#include "frontend/passes/pass.h"

namespace safecuda::frontend {
namespace {

// Each array has bytes of its own, even where two never live at once.
struct LocalBytes {
  const ir::Function& kernel;
  int64_t total = 0;
  Span culprit{};  // The first array that does not fit.

  // `threads` run the region together, and each has that many copies of it.
  void add(const Region& region, int threads, int64_t copies) {
    constexpr int64_t kAlignment = 16;
    for (const OpId id : region) {
      const ir::Op& op = kernel[id];
      if (op.kind == OpKind::Local && op.info<ir::StorageInfo>().table.empty()) {
        total += round_up(op.info<ir::StorageInfo>().bytes, kAlignment) * copies;
        if (total > kMaxLocalBytes && !culprit.file) culprit = op.span;
      }
      const auto* invoke = std::get_if<ir::InvokeInfo>(&op.attribute);
      const int group = invoke && invoke->unit == ir::Unit::Thread ? invoke->size : threads;
      // The code of a tile's elements is written out for each that a thread holds.
      const ir::Shape& shape = op.kind == OpKind::Reduce ? kernel[op.operand()].shape : op.shape;
      const int held = shape.empty() ? 1 : ceil_div(ir::element_count(shape), threads);
      for (const Region& inner : op.regions) add(inner, group, copies * held);
    }
  }
};

}  // namespace

void check_host_code(PassRun& run) {
  if (run.function.kind != ir::FunctionKind::Host) return;
  ir::walk(run.function, run.function.body, [&](OpId id) {
    const ir::Op& op = run.function[id];
    if (op.kind == OpKind::Call && !op.info<ir::CallInfo>().has_body) {
      run.reject(Code::Name, op.span, fmt::format("`{}` has no body", op.info<ir::CallInfo>().name));
    } else if (needs_threads(op.kind)) {
      run.reject(Code::Type, op.span, "a host function has no threads, so this belongs in a kernel");
    }
  });
}

void check_local_bytes(PassRun& run) {
  const ir::Function& kernel = run.function;
  if (kernel.kind != ir::FunctionKind::Kernel) return;
  // A struct is read whole before it is written, so one that outgrows the registers is spilled.
  const int64_t spilled = run.largest_copy > kMaxBytesInRegisters ? run.largest_copy : 0;
  LocalBytes bytes{kernel, spilled, spilled > kMaxLocalBytes ? kernel.span : Span{}};
  bytes.add(kernel.body, kernel.plan.threads, 1);
  if (!bytes.culprit.file) return;
  const std::string_view also = spilled > 0 ? ", and the largest struct that it copies," : "";
  run.reject(Code::Limit, bytes.culprit,
             fmt::format("a thread's own arrays{} take {} bytes in all, and it has {}", also, bytes.total,
                         kMaxLocalBytes),
             {{kernel.span, "in this kernel"}},
             {"each call counts its arrays again: pass one array to all of them, or "
              "keep the data in the kernel's arrays"});
}

}  // namespace safecuda::frontend

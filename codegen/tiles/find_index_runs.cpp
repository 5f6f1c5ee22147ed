// Decides how widely each gather, scatter and gathering copy moves its elements.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "codegen/analysis/index_runs.h"
#include "codegen/passes/rewrite.h"
#include "codegen/passes/shorthand.h"
#include "codegen/tiles/passes.h"

namespace safecuda::codegen {
namespace {

void note_if_narrow(const Lowering& lowering, const Op& access) {
  const Function& kernel = lowering.kernel;
  const Op& box = box_of(kernel, access);
  const Operands offsets = tile_access_parts(kernel, access).offsets;
  const int most = std::gcd(kWideAccessBytes / size_of(array_info(kernel, box).element),
                            (offsets.empty() ? box : kernel[offsets.back()]).shape.back());
  const int run = offsets.empty() ? widest_run(kernel, lowering.variant, box) : access.info<AccessInfo>().run;
  if (run >= most || lowering.variant != Variant::Aligned ||
      kernel[box_parts(kernel, box).storage].kind != OpKind::Buffer)
    return;
  lowering.kernel.plan.shortfalls.push_back(
      {access.span,
       fmt::format("it is not wider, since its {} not known to name {} aligned neighbours at a time",
                   offsets.empty() ? "position and strides are" : "indices are", most)});
}

void copy_through_registers(Builder& b, const Op& copy, int run) {
  const auto [to, from, offsets] = copy_parts(copy);
  const Type read = array_info(b.function(), b[from]).element;
  const Type written = array_info(b.function(), b[to]).element;
  const auto& info = copy.info<CopyInfo>();
  Registers operands = {from};
  append(operands, offsets);
  OpId tile =
      b.shaped(OpKind::Gather, read, b[to].shape, std::move(operands),
               AccessInfo{.view = info.view, .unsafe = info.unsafe, .streaming = info.streaming, .run = run});
  if (read != written) {
    tile = b.shaped(OpKind::Map, written, b[to].shape, {tile});
    b.within(tile, [&] {
      b.add(OpKind::Yield, Type::Void, {b.convert(b.add(OpKind::Element, read, {}, Index{0}), written)});
    });
  }
  b.add(OpKind::StoreTile, Type::Void, {to, tile}, AccessInfo{});
}

}  // namespace

void find_index_runs(const Lowering& lowering) {
  Function& kernel = lowering.kernel;
  rewrite_ops(kernel, [&](Builder& b, OpId id, const ThreadGroup&) {
    Op& op = kernel[id];
    if (is_of(op.kind, OpClass::IndexedAccess)) {
      const IndexedRun run = widest_indexed_run(kernel, lowering.variant, box_of(kernel, op),
                                                tile_access_parts(kernel, op).offsets);
      op.info<AccessInfo>().run = op.kind == OpKind::Gather ? run.whole() : run.length;
      op.info<AccessInfo>().is_cut = op.kind != OpKind::Gather && run.is_cut;
    }
    if (is_tile_access(op.kind)) note_if_narrow(lowering, op);
    if (op.kind != OpKind::Copy || copy_parts(op).offsets.empty()) return id;
    const auto [to, from, offsets] = copy_parts(op);
    const int read = widest_indexed_run(kernel, lowering.variant, kernel[from], offsets).whole();
    const int run = op.info<CopyInfo>().run =
        std::min(read, widest_run(kernel, lowering.variant, kernel[to]));
    const Type type = array_info(kernel, kernel[from]).element;
    if (type == array_info(kernel, kernel[to]).element &&
        kernel[storage_under(kernel, from)].kind == OpKind::Buffer &&
        run * size_of(type) >= lowering.backend.least_copied_bytes())
      return id;
    copy_through_registers(b, op, read);
    return OpId{};
  });
}

}  // namespace safecuda::codegen

// Each thread's share of a gather or a scatter.
#include <algorithm>

#include "codegen/passes/shorthand.h"
#include "codegen/tiles/operations.h"

namespace safecuda::codegen {
namespace {

// In one access if the mask leaves all of it.
void write_cut_run(ThreadCode& code, const Op& op, std::span<const Access> elements, Operands values) {
  Access whole = elements.front();
  for (const Access& element : elements) whole.guard = code.both(whole.guard, element.guard);
  code.write(op, whole, values);
  code.when(code.negation(whole.guard), [&] {
    for (size_t i = 0; i < elements.size(); i++) code.write(op, elements[i], values.subspan(i, 1));
  });
}

}  // namespace

Registers access_at_offsets(ThreadCode& code, const Op& op, const Tile& tile,
                            std::span<const Registers> offsets) {
  const Op& box = box_of(code.function(), op);
  const int last = static_cast<int>(tile.shape.size()) - 1;
  const int run = std::min(widest_tile_run(code.lowering, op), run_of(tile.layout, last));
  OpId guard = add_outer_guard(code, box);
  if (op.kind != OpKind::Gather) guard = code.both(guard, code.is_first_copy(tile.layout.threads));
  const std::vector<Point> points = tile.points();
  const std::vector<std::vector<int>> runs = runs_of(tile.layout, tile.shape.size(), last, run);
  // Every address comes first, so that the loads are in flight together.
  const auto access_of = [&](int number) {
    return add_indexed_access(code, box, code.both(guard, code.is_inside(tile, points[number])), offsets,
                              number);
  };
  const std::vector<Access> accesses =
      mapped(runs, [&](const std::vector<int>& numbers) { return access_of(numbers[0]); });
  Registers loaded(op.kind == OpKind::Gather ? points.size() : 0);
  for (size_t i = 0; i < runs.size(); i++) {
    if (op.kind == OpKind::Gather) {
      put(loaded, runs[i], code.load(accesses[i], run, op.info<AccessInfo>()));
    } else if (run > 1 && op.info<AccessInfo>().is_cut) {
      write_cut_run(code, op, mapped(runs[i], access_of), pick(tile.registers, runs[i]));
    } else {
      code.write(op, accesses[i], pick(tile.registers, runs[i]));
    }
  }
  return loaded;
}

}  // namespace safecuda::codegen

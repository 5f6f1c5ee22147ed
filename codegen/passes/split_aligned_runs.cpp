// With `half` known only at run time, `for (j = 0; j < 4; j++) use(a[4 * i + half + j])` becomes
//
//   if (half % 4 == 0) for (j = 0; j < 4; j++) use(a[4 * i + (half & -4) + j]); else the loop as written
//
// The accesses of the first are seen to be aligned, and can merge.
#include <algorithm>
#include <map>
#include <unordered_set>

#include "codegen/analysis/boxes.h"
#include "codegen/analysis/integers.h"
#include "codegen/analysis/neighbours.h"
#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"

namespace safecuda::codegen {
namespace {

// An access whose last coordinate is the sum of two parts.
struct Misaligned {
  OpId access;
  int run = 1;            // Its neighbours in the loops.
  LinearForm doubtful{};  // It does not change in them, and may or may not be a multiple of that.
  LinearForm rest{};
};

OpId add_sum(Builder& b, const LinearForm& form, const Replacements& copies) {
  OpId sum = b.i64(0);
  for (const auto& [term, factor] : form.terms) {
    const OpId value = b.convert(copies.contains(term) ? copies.at(term) : term, Type::I64);
    sum = b.plus(sum, b.times(value, static_cast<int64_t>(factor)));
  }
  return b.plus(sum, static_cast<int64_t>(form.constant));
}

class Aligner {
 public:
  Aligner(Function& kernel, OpId loop) : kernel_(kernel), loop_(loop) {
    walk(kernel, {loop}, [&](OpId id) { inside_.insert(id); });
  }

  // Appends what stands for the loop, or gives false if the loop should stay as it is.
  bool split(Builder& b) {
    find_in(kernel_[loop_].body());
    if (found_.empty() || !can_copy_loop(kernel_, loop_) ||
        !exits_from(kernel_, kernel_[loop_].body()).empty())
      return false;
    Replacements copies;
    const OpId copy = clone(kernel_, loop_, copies);
    OpId is_aligned = b.boolean(true);
    for (const Misaligned& each : found_) {
      const OpId doubtful = add_sum(b, each.doubtful, {});
      is_aligned = b.both(is_aligned, b.equals(b.binary(OpKind::And, doubtful, each.run - 1), 0));
      const OpId sure = b.binary(OpKind::And, doubtful, -each.run);
      const OpId access = copies.at(each.access);
      insert_before_each(kernel_, kernel_[copy].body(), Operands(&access, 1), [&](Builder& there) {
        const OpId coordinate = there.plus(sure, add_sum(there, each.rest, copies));
        last_coordinate_of(kernel_, kernel_[access]) = coordinate;
      });
    }
    const OpId choice = b.add(OpKind::If, Type::Void, {is_aligned});
    kernel_[choice].regions = {{copy}, {loop_}};
    return true;
  }

 private:
  // Only what every trip does can merge.
  void find_in(const Region& region) {
    for (const OpId id : region) {
      const Op& op = kernel_[id];
      if (is_access(op.kind)) consider(id);
      if (op.kind == OpKind::If) {
        if (const std::optional<Wide> known = constant_integer(kernel_, op.operand()))
          find_in(op.regions[*known != 0 ? 0 : 1]);
      } else if (!op.regions.empty() && (!is_loop(op.kind) || is_short_loop(kernel_, id))) {
        find_in(op.body());
      }
    }
  }

  void consider(OpId id) {
    const AccessParts parts = access_parts(kernel_, kernel_[id]);
    const std::vector<OpId> loops = loops_over_neighbours(kernel_, kernel_[id]);
    const int size = size_of(kernel_[parts.array].info<ArrayInfo>().element);
    if (std::ranges::count(loops, loop_) == 0 || constant_integer(kernel_, parts.guard) != 1 ||
        constant_integer(kernel_, array_parts(kernel_[parts.array]).strides.back()) != size)
      return;
    Wide trips = 1;  // Not 0, since the loops are short ones.
    for (const OpId loop : loops) {
      if (inside_.contains(loop)) trips *= constant_trips(kernel_, CountedLoop(kernel_[loop])).value_or(1);
    }
    Misaligned each{id, static_cast<int>(std::min<Wide>(trips & -trips, kWideAccessBytes / size))};
    each.rest = linear_form(kernel_, parts.coordinates.back(), Expansion::Whole);
    for (const auto& [term, factor] : std::map(each.rest.terms)) {
      if (std::ranges::count(loops, term) > 0 || known_multiple(kernel_, term) * factor % each.run == 0)
        continue;
      if (inside_.contains(term) || !is_made_of_sizes(term)) return;
      each.doubtful.terms.insert(each.rest.terms.extract(term));
    }
    if (!each.doubtful.terms.empty()) found_.push_back(std::move(each));
  }

  // Whether it is aligned in every thread if the launch's parameters are round numbers. Otherwise the threads
  // of a warp would go both ways.
  bool is_made_of_sizes(OpId value, int depth = 8) const {
    const Op& op = kernel_[value];
    if (op.kind == OpKind::Param) return true;
    if (depth == 0 || !is_primitive(op.kind)) return false;
    const auto is_round = [&](OpId operand) { return is_made_of_sizes(operand, depth - 1); };
    if (op.kind == OpKind::Mul) return std::ranges::any_of(op.operands, is_round);
    return std::ranges::any_of(op.operands, is_round) && std::ranges::all_of(op.operands, [&](OpId operand) {
             return is_round(operand) || constant_of(kernel_, operand) ||
                    (op.kind == OpKind::Add && known_multiple(kernel_, operand) > 1);
           });
  }

  Function& kernel_;
  OpId loop_;
  std::unordered_set<OpId> inside_;
  std::vector<Misaligned> found_;
};

}  // namespace

void split_aligned_runs(const Lowering& lowering) {
  if (lowering.variant != Variant::Aligned) return;
  rewrite_ops(lowering.kernel, [&](Builder& b, OpId id, const ThreadGroup&) {
    return is_short_loop(lowering.kernel, id) && Aligner(lowering.kernel, id).split(b) ? OpId{} : id;
  });
}

}  // namespace safecuda::codegen

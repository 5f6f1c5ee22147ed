#include "codegen/nvidia/pipelines/prefetches.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "codegen/analysis/index_runs.h"
#include "codegen/analysis/integers.h"
#include "codegen/nvidia/instructions.h"
#include "codegen/passes/rewrite.h"
#include "codegen/products/loads.h"

namespace safecuda::codegen {
namespace {

constexpr int kLeastCostlyBytes = 4 << 10;
constexpr Wide kLeastCostlyTrips = 4;

struct Obstacle {
  const char* reason;
  const char* fix = "";
};

class PrefetchChooser {
 public:
  PrefetchChooser(const Lowering& lowering, const Nesting& nesting, const Users& users, LookAhead& ahead,
                  OpId loop, const ThreadGroup& group)
      : lowering_(lowering), nesting_(nesting), users_(users), ahead_(ahead), loop_(loop), group_(group) {}

  std::vector<Prefetch> choose() {
    std::vector<Prefetch> chosen;
    walk(kernel_, body(), [&](OpId id) {
      const Op& op = kernel_[id];
      if ((op.kind != OpKind::LoadTile && op.kind != OpKind::Gather) ||
          kernel_[storage_under(kernel_, op.operands.front())].kind != OpKind::Buffer ||
          !serves_a_product(id))
        return;
      Prefetch prefetch = describe(id);
      const std::optional<Obstacle> obstacle = obstacle_to(prefetch);
      if (!obstacle) return chosen.push_back(std::move(prefetch));
      const bool is_large = element_count(op.shape) * size_of(op.type) >= kLeastCostlyBytes;
      const bool is_long = constant_trips(kernel_, CountedLoop(kernel_[loop_])).value_or(kLeastCostlyTrips) >=
                           kLeastCostlyTrips;
      lowering_.kernel.plan.shortfalls.push_back(
          {op.span, std::string("it is not fetched ahead, since ") + obstacle->reason, obstacle->fix,
           is_large && is_long && obstacle->fix[0] != '\0'});
    });
    return chosen;
  }

 private:
  using enum Prefetch::Way;

  const Region& body() const { return kernel_[loop_].body(); }

  Operands users_of(OpId value) const {
    const auto found = users_.find(value);
    return found == users_.end() ? Operands() : Operands(found->second);
  }

  // The tiles that are computed from these by element, or by moves.
  std::set<OpId> made_of(std::vector<OpId> tiles) const {
    return reachable(std::move(tiles), [&](OpId tile) {
      std::vector<OpId> next;
      std::ranges::copy_if(users_of(tile), std::back_inserter(next), [&](OpId user) {
        return kernel_[user].kind == OpKind::Map || is_of(kernel_[user].kind, OpClass::TileMove);
      });
      return next;
    });
  }

  // Whether its elements go into a factor, or meet the sums as a scale does.
  bool serves_a_product(OpId load) const {
    const auto is_mma = [&](OpId id) { return kernel_[id].kind == OpKind::Mma; };
    std::vector<OpId> mmas;
    walk(kernel_, body(), [&](OpId id) {
      if (is_mma(id)) mmas.push_back(id);
    });
    const std::set<OpId> sums = made_of(std::move(mmas));
    return std::ranges::any_of(made_of({load}), [&](OpId tile) {
      return sums.contains(tile) || std::ranges::any_of(users_of(tile), is_mma);
    });
  }

  bool only_feeds_mmas(OpId tile) const {
    return std::ranges::all_of(users_of(tile), [&](OpId user) {
      const Op& op = kernel_[user];
      return op.kind == OpKind::Mma ? mma_parts(op).accumulator != tile
                                    : op.kind == OpKind::Permute && only_feeds_mmas(user);
    });
  }

  Prefetch describe(OpId load) const {
    Prefetch prefetch = {.load = load, .tile = load, .is_certain = is_certain(load)};
    while (users_of(prefetch.tile).size() == 1 &&
           keeps_rows(kernel_, kernel_[users_of(prefetch.tile).front()]))
      prefetch.tile = users_of(prefetch.tile).front();
    if (!only_feeds_mmas(prefetch.tile)) {
      prefetch.tile = load;
      prefetch.way = element_count(kernel_[load].shape) <= group_.threads ? Registers : Slot;
    }
    for (OpId inner = load; nesting_.parent(inner) != loop_; inner = nesting_.parent(inner)) {
      const Op& outer = kernel_[nesting_.parent(inner)];
      if (outer.kind == OpKind::Invoke) prefetch.conditions.emplace_back(invoke_parts(outer).member, true);
      if (outer.kind == OpKind::If)
        prefetch.conditions.emplace_back(outer.operand(), &nesting_.region(inner) == &outer.body());
    }
    return prefetch;
  }

  std::optional<Obstacle> obstacle_to(const Prefetch& prefetch) {
    const Op& op = kernel_[prefetch.load];
    const auto [box, fill, offsets] = tile_access_parts(kernel_, op);
    const OpId storage = storage_under(kernel_, box);
    const auto can_compute = [&](OpId value) { return ahead_.can_compute(value, prefetch.is_certain); };
    if (lowering_.is_short_of_memory()) return {{"shared memory has no room"}};
    if (op.info<AccessInfo>().unsafe) return {{"it is in `unsafe`"}};
    if (!group_.is_made_of(kWarpSize)) return {{"its group is not made of whole warps"}};
    const auto is_in_group = [&](OpId id) { return nesting_.scope(id) == group_.invoke; };
    if (!is_in_group(prefetch.load) || !std::ranges::all_of(exits_, is_in_group))
      return {{"a narrower group than the loop's makes it, or leaves the loop"}};
    if (!has_positive_step(kernel_, kernel_[loop_]))
      return {{"the loop's step may not be positive", "state that it is, with `requires`"}};
    if (may_change_during(kernel_, body(), storage)) return {{"the kernel may write its array meanwhile"}};
    if (!can_compute(box) || !std::ranges::all_of(offsets, can_compute) ||
        !std::ranges::all_of(prefetch.conditions, can_compute, &std::pair<OpId, bool>::first)) {
      return {{"its position, or a condition around it, cannot be computed before its trip",
               "compute them from the counter, from values before the loop, and from arrays that the kernel "
               "only reads"}};
    }
    // A trip that would not have made the load must be harmless wherever its box lies.
    if (!prefetch.is_certain && (!is_whole_array(kernel_, kernel_[box]) ||
                                 is_written(kernel_, kernel_.body, storage) || !is_uniform())) {
      return {{"a trip may skip it, and it is not of a whole constant array under uniform control",
               "end the loop by its bound, and load in every trip"}};
    }
    if (prefetch.way == Registers)
      return can_compute(prefetch.load) ? std::nullopt
                                        : std::optional(Obstacle{"the kernel writes its array"});
    if (!can_be_copied(kernel_, op))
      return {{"its fill is not 0", "leave the fill out, and mask the result with `where`"}};
    if (prefetch.way == Operand && offsets.empty()) return std::nullopt;
    const int run = offsets.empty()
                        ? std::gcd(widest_run(kernel_, lowering_.variant, kernel_[box]), op.shape.back())
                        : widest_indexed_run(kernel_, lowering_.variant, kernel_[box], offsets).whole();
    if (run * size_of(op.type) >= kLeastAsyncBytes) return std::nullopt;
    return {{"its elements are not known to be aligned neighbours",
             offsets.empty() ? "make its last index a multiple of 16 bytes, and state that of the sizes in "
                               "it, as `requires(k % 8 == 0)` does"
                             : "let only the last index change along the last axis, counting up from a "
                               "multiple of 16 bytes, and state that of "
                               "the sizes in it, as `requires(k % 8 == 0)` does"}};
  }

  bool is_certain(OpId load) const {
    return exits_.empty() && !contains(kernel_, body(), [&](OpId id) {
             const Op& op = kernel_[id];
             if (op.kind == OpKind::Exit) return nesting_.is_inside(load, op.info<ExitInfo>().target);
             const bool may_skip = op.kind == OpKind::If || (op.kind == OpKind::Invoke &&
                                                             !constant_of(kernel_, invoke_parts(op).member));
             const bool may_not_end =
                 is_loop(op.kind) && (op.kind == OpKind::Loop || !has_positive_step(kernel_, op));
             return may_not_end || (may_skip && nesting_.is_inside(load, id));
           });
  }

  // Whether the group makes each trip, and leaves, as one. A load that every trip makes shows that by itself.
  bool is_uniform() const {
    const Region* start = &body();
    while (!start->empty() && kernel_[start->front()].kind == OpKind::Block)
      start = kernel_[start->front()].regions.data();
    const auto is_mark = [&](OpId id) {
      return kernel_[id].kind == OpKind::Gap || !kernel_[id].regions.empty();
    };
    const auto starts_at_gap = [&](auto&& ops) {
      const auto mark = std::ranges::find_if(ops, is_mark);
      return mark != ops.end() && kernel_[*mark].kind == OpKind::Gap;
    };
    return starts_at_gap(*start) && std::ranges::all_of(exits_, [&](OpId exit) {
             const Region& region = nesting_.region(exit);
             return starts_at_gap(std::span(region).first(position_of(region, exit)) | std::views::reverse);
           });
  }

  const Lowering& lowering_;
  const Function& kernel_ = lowering_.kernel;
  const Nesting& nesting_;
  const Users& users_;
  LookAhead& ahead_;
  OpId loop_;
  ThreadGroup group_;
  std::vector<OpId> exits_ = exits_from(kernel_, body());
};

}  // namespace

std::vector<Prefetch> choose_prefetches(const Lowering& lowering, const Nesting& nesting, const Users& users,
                                        LookAhead& ahead, OpId loop, const ThreadGroup& group) {
  return PrefetchChooser(lowering, nesting, users, ahead, loop, group).choose();
}

}  // namespace safecuda::codegen

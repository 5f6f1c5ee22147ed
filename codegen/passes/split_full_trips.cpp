// With `first + j < n` as its guard, `for (j = 0; j < 4; j++) if (guard) body` becomes
//
//   if (the guard holds for j = 0, 1, 2 and 3) for (j = 0; j < 4; j++) body; else the loop as written
//
// A bound of `min(4, rest)` is a guard too. The test only computes values, so it needs no proof.
#include <algorithm>
#include <unordered_set>

#include "codegen/analysis/accesses.h"
#include "codegen/analysis/integers.h"
#include "codegen/passes/passes.h"
#include "codegen/passes/rewrite.h"
#include "ir/build/builder.h"
#include "target/target.h"

namespace safecuda::codegen {

using namespace ir;

namespace {

constexpr size_t kMaxCopiedOps = 400;

// The outcome that a condition has on a full trip.
struct Guard {
  OpId user;  // An If or a Select.
  bool outcome = true;
};

class Splitter {
 public:
  Splitter(Function& kernel, OpId loop) : kernel_(kernel), loop_(loop) {
    walk(kernel, kernel[loop].regions[0], [&](OpId id) { body_.push_back(id); });
  }

  // Appends what stands for the loop, or gives false if the loop should stay as it is.
  bool split(Region& region) {
    Builder builder(kernel_, region);
    builder.at(kernel_[loop_].span);
    if (!is_worth_copying() || !find_full_bound(builder)) return false;
    find_guards();
    if (guards_.empty() && full_bound_ == kernel_[loop_].operands[1]) return false;

    const OpId copy = unguarded_copy(builder);
    const OpId choice = builder.add(OpKind::If, Type::Void, {makes_every_trip(builder)});
    kernel_[choice].regions = {{copy}, {loop_}};
    if (full_bound_ != kernel_[loop_].operands[1]) move_bound_inside();
    return true;
  }

 private:
  // A collective must stay in one place, and a Check is known by its id. A local array would take its bytes
  // twice.
  bool is_worth_copying() const {
    const auto is_fixed = [&](OpId id) {
      const OpKind kind = kernel_[id].kind;
      return effect_of(kind) == Effect::Collective || is_loop(kind) || kind == OpKind::Check ||
             kind == OpKind::Asm ||
             (kind == OpKind::Local &&
              kernel_[id].info<StorageInfo>().bytes > int64_t{4} * kMaxRegistersPerThread);
    };
    const auto gains = [&](OpId id) {
      if (!is_access(kernel_[id].kind)) return false;
      return std::ranges::count(loops_over_neighbours(kernel_, kernel_[id]), loop_) > 0 ||
             steps_through_a_local(kernel_[id]);
    };
    return body_.size() <= kMaxCopiedOps && std::ranges::none_of(body_, is_fixed) &&
           std::ranges::any_of(body_, gains);
  }

  bool steps_through_a_local(const Op& access) const {
    const AccessParts parts = access_parts(kernel_, access);
    return kernel_[parts.storage].kind == OpKind::Local &&
           std::ranges::any_of(parts.coordinates, [&](OpId coordinate) {
             return linear_form(kernel_, coordinate, Expansion::Offsets).terms.contains(loop_);
           });
  }

  // Finds a value that the bound never passes, a few steps from the start.
  bool find_full_bound(Builder& builder) {
    Op full = kernel_[loop_];
    const Op& bound = kernel_[full.operands[1]];
    std::vector<OpId> candidates = {full.operands[1]};
    if (!full.info<LoopInfo>().down) {
      if (bound.kind == OpKind::Min)
        candidates.insert(candidates.end(), bound.operands.begin(), bound.operands.end());
      if (bound.range && bound.range->high <= kMaxMergedTrips)
        candidates.push_back(builder.integer(bound.type, bound.range->high));
    }
    return std::ranges::any_of(candidates, [&](OpId candidate) {
      full.operands[1] = full_bound_ = candidate;
      trips_ = constant_trips(kernel_, full).value_or(0);
      return trips_ > 1 && trips_ <= kMaxMergedTrips;
    });
  }

  void find_guards() {
    std::unordered_set<OpId> opaque;  // Not known before the loop runs.
    std::unordered_set<OpId> counted = {loop_};
    for (const OpId id : body_) {
      const Op& op = kernel_[id];
      const auto uses = [&](const std::unordered_set<OpId>& values) {
        return std::ranges::any_of(op.operands, [&](OpId operand) { return values.contains(operand); });
      };
      if (effect_of(op.kind) != Effect::Pure || uses(opaque)) opaque.insert(id);
      if (uses(counted)) counted.insert(id);
      if (op.kind != OpKind::If && op.kind != OpKind::Select) continue;
      const OpId condition = op.operands[0];
      if (counted.contains(condition) && !opaque.contains(condition) && is_comparison(condition)) {
        guards_.push_back({id, op.kind == OpKind::Select || !only_leaves(op.regions[0])});
      }
    }
  }

  // An equality, as in `j == lane`, would never hold on every trip.
  bool is_comparison(OpId condition) const {
    const OpKind kind = kernel_[condition].kind;
    return kind == OpKind::Lt || kind == OpKind::Le || kind == OpKind::And || kind == OpKind::Or ||
           kind == OpKind::Not;
  }

  bool only_leaves(const Region& region) const {
    return region.size() == 1 && kernel_[region[0]].kind == OpKind::Exit;
  }

  OpId makes_every_trip(Builder& builder) {
    const Op& loop = kernel_[loop_];
    OpId all = builder.binary(OpKind::Eq, loop.operands[1], full_bound_);
    const OpId step = builder.convert(loop.operands[2], loop.type);
    OpId counter = loop.operands[0];
    for (Wide trip = 0; trip < trips_; trip++) {
      Replacements values = {{loop_, counter}};
      compute_conditions(builder, values);
      for (const Guard& guard : guards_) {
        const OpId condition = values.at(kernel_[guard.user].operands[0]);
        all = builder.binary(OpKind::And, all,
                             builder.binary(OpKind::Eq, condition, builder.boolean(guard.outcome)));
      }
      counter = builder.binary(loop.info<LoopInfo>().down ? OpKind::Sub : OpKind::Add, counter, step);
    }
    return all;
  }

  // Copies what the guards are computed from, without the checker's facts, which held only in place.
  void compute_conditions(Builder& builder, Replacements& values) {
    std::unordered_set<OpId> wanted;
    for (const Guard& guard : guards_) wanted.insert(kernel_[guard.user].operands[0]);
    for (auto id = body_.rbegin(); id != body_.rend(); ++id) {
      if (wanted.contains(*id)) wanted.insert(kernel_[*id].operands.begin(), kernel_[*id].operands.end());
    }
    for (const OpId id : body_) {
      if (!wanted.contains(id)) continue;
      Op op = kernel_[id];
      replace_operands(op, values);
      values[id] = builder.add(op.kind, op.type, op.operands, op.attribute);
    }
  }

  OpId unguarded_copy(Builder& builder) {
    Replacements copies;
    const OpId copy = clone(kernel_, loop_, copies);
    kernel_[copy].operands[1] = full_bound_;
    for (const Guard& guard : guards_)
      kernel_[copies.at(guard.user)].operands[0] = builder.boolean(guard.outcome);
    return copy;
  }

  // With a constant number of trips the guarded loop unrolls too, so a local array that it indexes stays in
  // registers.
  void move_bound_inside() {
    Op& loop = kernel_[loop_];
    Region test;
    Builder builder(kernel_, test);
    builder.at(loop.span);
    const OpId inside =
        builder.binary(loop.info<LoopInfo>().inclusive ? OpKind::Le : OpKind::Lt, loop_, loop.operands[1]);
    builder.within(builder.add(OpKind::If, Type::Void, {inside}), 1,
                   [&] { builder.add(OpKind::Exit, Type::Void, {}, ExitInfo{loop_}); });
    loop.regions[0].insert(loop.regions[0].begin(), test.begin(), test.end());
    loop.operands[1] = full_bound_;
    loop.range.reset();
  }

  Function& kernel_;
  OpId loop_;
  std::vector<OpId> body_;  // At any depth, in program order.
  OpId full_bound_;
  Wide trips_ = 0;
  std::vector<Guard> guards_;
};

void split_in(Function& kernel, Region& region) {
  Region result;
  for (const OpId id : region) {
    if (kernel[id].kind == OpKind::For && Splitter(kernel, id).split(result)) continue;
    for (Region& inner : kernel[id].regions) split_in(kernel, inner);
    result.push_back(id);
  }
  region = std::move(result);
}

}  // namespace

void split_full_trips(Function& kernel) { split_in(kernel, kernel.body); }

}  // namespace safecuda::codegen

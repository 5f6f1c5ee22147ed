#include "frontend/core/levels.h"

#include <algorithm>
#include <numeric>

#include "base/numbers.h"
#include "target/target.h"

namespace safecuda::frontend {
namespace {

// No group is this large, and two such numbers multiply without overflow.
constexpr int64_t kUnmeetable = int64_t{1} << 31;

void add_need(std::optional<Need>& need, const std::optional<Need>& other) {
  if (!other) return;
  if (!need) need.emplace();
  if (other->least >= need->least) need->span = other->span;
  need->multiple = std::min(std::lcm(need->multiple, other->multiple), kUnmeetable);
  need->alignment = std::max(need->alignment, other->alignment);
  const int64_t least = std::max(need->least, other->least);
  need->least = std::min(round_up(least, need->multiple), kUnmeetable);
}

}  // namespace

void Needs::add(const Needs& other) {
  if (other.any()) is_of_warps = other.is_of_warps && (is_of_warps || !any());
  add_need(threads, other.threads);
  add_need(blocks, other.blocks);
  grid |= other.grid;
  stays_in_block |= other.stays_in_block;
  uses_tiles |= other.uses_tiles;
  counts_group |= other.counts_group;
  if (other.writes_from) writes_from = std::min(writes_from.value_or(*other.writes_from), *other.writes_from);
}

Needs needs_of_caller(Needs callee) {
  std::optional<Need>& cut = callee.blocks ? callee.blocks : callee.threads;
  if (cut && cut->is_exact && !callee.grid) cut->multiple = cut->least;
  if (callee.threads && callee.threads->is_exact && callee.threads->least == 1 && !callee.blocks) return {};
  callee.stays_in_block = false;
  return callee;
}

std::string spell(Unit unit, int64_t count) {
  if (unit == Unit::Grid) return "grid";
  if (unit == Unit::Block) return "block:" + std::to_string(count);
  if (count % kWarpgroupSize == 0) return "warpgroup:" + std::to_string(count / kWarpgroupSize);
  return count % kWarpSize == 0 ? "warp:" + std::to_string(count / kWarpSize)
                                : "thread:" + std::to_string(count);
}

std::string spell(const Level& level) {
  if (level.unit != Unit::Grid && level.least != level.most) return "the function's whole group";
  return "`" + spell(level.unit, level.least) + "`";
}

std::string describe(const StaticGroup& group) {
  if (group.unit == Unit::Grid) return "the grid";
  const std::string unit = group.unit == Unit::Thread ? " thread" : " block";
  if (group.size.most == 1) return "one" + unit;
  return "a group of " + std::to_string(group.size.least) + (group.size.is_fixed() ? "" : " or more") + unit +
         "s";
}

}  // namespace safecuda::frontend

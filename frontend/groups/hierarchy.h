// Levels, and the numbers that place a thread in its group.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

int64_t threads_in(LevelName level);  // 1 for a level that is not counted in threads.
Unit unit_of(LevelName level);
int64_t level_size(Context& cx, const LevelSyntax& syntax);  // In threads or in blocks.
OpId own_id(ir::Builder& ir, Unit unit);  // The number of the thread, or else of its block.
Level thread_level(Context& cx);
// The level's groups are cut from the innermost scope that is wide enough.
Level resolve_level(Context& cx, const LevelSyntax& syntax);
Level level_of(Context& cx, const StaticGroup& group);
inline Level current_level(Context& cx) { return level_of(cx, *cx.group); }
// For some launch or caller that the function admits.
bool may_be_wider(Context& cx, const Level& left, const Level& right);
void require_uniform(Context& cx, OpId value, const Level& level, std::string what, Span span,
                     OpId variable = {});
// A number of the launch that the program asks for by name.
OpId launch_value(Context& cx, OpKind kind, ir::Attribute attribute = {});
OpId thread_rank(Context& cx);  // Within the current group, or within the block if the group is wider.
// `rank(LEVEL)` and `size(LEVEL)`.
Value query_group(Context& cx, const Expr& expr);
Count fixed_count(Context& cx, int64_t count);
Count thread_count(Context& cx);  // Of the current group, or of each block of a wider one.
// A group inside the current one, which no Invoke makes.
const StaticGroup* assume_group(Context& cx, Unit unit, const Count& size, int64_t alignment);
std::optional<Level> stated_level(Context& cx, const TypeSyntax& type);
bool is_current_level(Context& cx, const Level& level);
// Each of a variable's numbers, if it has a level.
void require_uniform_value(Context& cx, const Value& value, const std::optional<Level>& level,
                           std::string_view name, Span span);
void add_barrier(Context& cx, std::string what);  // Of the current group, or of each block of a wider one.
void gap(Context& cx, Span span);                 // Ends a step, so that the checker may put a barrier here.
// The message shows the count. The launcher sees to a grid whose size it picks.
void require_multiple(Context& cx, const Count& count, int64_t multiple, ir::RequireInfo info, Span span);
// Makes the launch one of clusters of the current group's size. `what` needs them.
void make_cluster(Context& cx, int64_t blocks, std::string_view what, Span span);

}  // namespace safecuda::frontend

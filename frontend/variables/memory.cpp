#include "frontend/variables/memory.h"

#include "base/numbers.h"
#include "frontend/groups/hierarchy.h"
#include "frontend/groups/needs.h"
#include "frontend/names/type_names.h"
#include "frontend/values/conversions.h"
#include "frontend/values/exact.h"
#include "frontend/values/places.h"
#include "frontend/values/storage.h"
#include "target/hardware.h"

namespace safecuda::frontend {
namespace {

// Shared memory and scratch start as zero, which `= {}` may spell out. Nothing for any other initial value.
std::optional<ir::Start> start_of(Context& cx, const Variable& variable) {
  if (asks_for_no_clearing(cx, variable)) return ir::Start::Unwritten;
  const Expr* given = variable.initializer;
  if (given && (given->kind != ExprKind::List || !given->operands.empty())) return std::nullopt;
  return ir::Start::Zero;
}

// The number of blocks whose rings advance together.
int cluster_of_pipeline(Context& cx, const LevelSyntax& syntax, Span span) {
  const int64_t blocks = level_size(cx, syntax);
  if (syntax.name != LevelName::Block || blocks == 1) {
    if (!is_current_level(cx, resolve_level(cx, syntax))) {
      reject(cx, Code::Level, syntax.span, "a pipeline belongs to the current group, which is {}", *cx.group,
             Fix{"leave the level out, or write `block:n` for the rings of a cluster"});
    }
    return 1;
  }
  // Only a caller can put a function of one block into a cluster.
  if (cx.function.kind == ir::FunctionKind::Definition && !cx.mode.is_muted()) throw SizeMakesTemplate{};
  infer(cx, {.blocks = Need{.span = span}});
  const StaticGroup* cluster = cx.group;
  while (cluster &&
         (cluster->unit == Unit::Thread || !cluster->size.is_fixed() || cluster->size.least != blocks))
    cluster = cluster->parent;
  if (!cluster || thread_count(cx).least < cx.block.most) {
    reject(cx, Code::Resource, span,
           "a `block:{0}` pipeline stands in a whole block, inside a scope of `block:{0}`", blocks,
           Fix{"put it inside `invoke(block:{}) {{ invoke(block:1) {{ ... }} }}`", blocks});
    return 1;
  }
  const Override whole(cx.group, cluster);
  make_cluster(cx, blocks, "a pipeline", span);
  return static_cast<int>(blocks);
}

// -1, which refuses the launch, where an extent is negative or the product is too large.
OpId bytes_of(ir::Builder& ir, const std::vector<OpId>& extents, int64_t element_bytes) {
  OpId bytes = ir.i64(element_bytes);
  OpId is_valid = ir.boolean(true);
  for (const OpId extent : extents) {
    const OpId most =
        ir.binary(OpKind::Div, ir.i64(ir::kMaxArrayBytes), ir.binary(OpKind::Max, bytes, ir.i64(1)));
    is_valid = ir.both(is_valid, ir.binary(OpKind::Le, ir.i64(0), extent));
    is_valid = ir.both(is_valid, ir.binary(OpKind::Le, extent, most));
    bytes = ir.binary(OpKind::Mul, bytes, extent);
  }
  return ir.select(is_valid, bytes, ir.i64(-1));
}

}  // namespace

bool is_blank(const Argument* initial) {
  return !initial || (initial->value.is<List>() && initial->value.as<List>().items.empty());
}

bool asks_for_no_clearing(Context& cx, const Variable& variable) {
  const Expr* given = variable.initializer;
  return given && !variable.is_view && is_name(*given, "unwritten") && given->span == given->name.span &&
         !find_name(cx, "unwritten");
}

bool is_at_top_of_kernel(Context& cx) {
  return cx.frame->callee->syntax->role == FunctionRole::Kernel && cx.group == cx.grid &&
         !cx.frame->on_continue.exit;
}

Value declare_shared(Context& cx, const Variable& variable) {
  infer_block_local(cx, variable.span);
  const Type* type = full_type(cx, variable.type);
  const std::optional<ir::Start> start = start_of(cx, variable);
  if (!type->is_data() || !start ||
      (start == ir::Start::Zero && variable.initializer && type->has_initializers) ||
      variable.type.is_const || variable.type.is_reference) {
    fail(cx, variable.span, "`SHARED` declares writable data, which starts as zero or `= unwritten`",
         Fix{"have the threads write any other value first"});
  }
  if (variable.type.level && !is_current_level(cx, resolve_level(cx, *variable.type.level))) {
    reject(cx, Code::Level, variable.type.level->span,
           "`SHARED` memory belongs to the current group, which is {}", *cx.group,
           Fix{"leave the level out, and lower the array with `<>`"});
  }
  if (cx.group->may_span_blocks()) {
    reject(cx, Code::Resource, variable.span,
           "`SHARED` memory belongs to one block at most, and here the group is {}", *cx.group,
           Fix{"declare and use it inside `invoke(block:1) { ... }`"});
  }
  return make_storage(cx, OpKind::Shared, {.name = std::string(variable.name), .start = *start}, type,
                      variable.span);
}

Value declare_counter(Context& cx, const Variable& variable) {
  const Span span = variable.span;
  ir::StorageInfo info{.name = std::string(variable.name), .internal = true};
  if (variable.is_shared) {
    require_one_block(cx, "SHARED counter", span);
    const View cell = make_storage(cx, OpKind::Shared, info, type_of(cx, ir::Type::I64), span);
    const Override guarded(cx.mode.safety, Safety::Checked);
    gap(cx, span);
    cx.ir.branch(cx.ir.equals(thread_rank(cx), 0), [&] { store(cx, cell, number(cx, cx.ir.i64(0)), span); });
    if (!cx.group->is_one_thread()) add_barrier(cx, "`SHARED counter`");
    return Counter{cell};
  }
  if (!is_at_top_of_kernel(cx)) {
    fail(cx, Code::Level, span, "a `counter` is new at each launch, so it stands at the top of a kernel",
         Fix{"write `SHARED counter` for one that is new each time a group reaches it"});
  }
  if (!cx.mode.is_muted()) {
    constexpr int64_t kStateAlignment = 16;
    info.offset = std::max(cx.function.plan.state_bytes, ir::kGridBarrierBytes);
    cx.function.plan.state_bytes = info.offset + kStateAlignment;
  }
  return Counter{make_storage(cx, OpKind::State, info, type_of(cx, ir::Type::I64), span)};
}

Value declare_pipeline(Context& cx, const Variable& variable) {
  const TypeSyntax& syntax = variable.type;
  const std::optional<ir::Start> start = start_of(cx, variable);
  if (!start || syntax.is_const || syntax.is_reference || syntax.is_array_or_pointer()) {
    fail(cx, variable.span, "a pipeline is declared alone, with no `const`, extent or initial value",
         Fix{"write `SHARED pipeline<Stage, 4> pipe;`"});
  }
  require_one_block(cx, "SHARED pipeline", variable.span);
  // Which groups use a ring depends on how often the patterns repeat.
  if (!thread_count(cx).is_fixed() && !cx.mode.is_muted()) throw SizeMakesTemplate{};
  const Type* type = base_type(cx, syntax);
  const std::string name(variable.name);
  const int64_t slot_bytes = round_up(type->element->bytes, kWideAccessBytes);
  const int blocks = syntax.level ? cluster_of_pipeline(cx, *syntax.level, variable.span) : 1;
  const ir::StorageInfo storage{.name = name,
                                .bytes = slot_bytes * type->count,
                                .start = *start,
                                .padding = (slot_bytes - type->element->bytes) * type->count};
  const OpId shared = cx.ir.at(variable.span).add(OpKind::Shared, ir::Type::Void, {}, storage);
  const OpId ring = cx.ir.add(OpKind::Pipeline, ir::Type::Void, {shared},
                              ir::PipelineInfo{name, static_cast<int>(type->count), slot_bytes, blocks});
  return Pipeline{type, ring};
}

Value declare_scratch(Context& cx, const Variable& variable, const Argument* initial) {
  const std::string name(variable.name);
  const Type* element = base_type(cx, variable.type);
  if (!element || !element->is_data() || element->kind == TypeKind::Array || variable.type.level)
    fail(cx, variable.span, "a scratch array holds numbers or structs, and has no level");
  std::vector<OpId> extents;
  Value values;
  if (!is_blank(initial) || (initial && element->has_initializers)) {
    values = convert(cx, initial->value, declared_type(cx, variable, initial), initial->span);
    for (const Type* row = values.type(); row->kind == TypeKind::Array; row = row->element)
      extents.push_back(cx.ir.i64(row->count));
  } else {
    for (const Expr* extent : variable.type.extents) {
      if (!extent) fail(cx, variable.span, "this array needs a size");
      extents.push_back(admitted_extent(cx, *extent));
    }
  }
  const OpId bytes = bytes_of(cx.ir.at(variable.span), extents, element->bytes);
  if (cx.ir.integer_of(bytes) == -1)
    fail(cx, Code::Limit, variable.span, "an array takes from 0 to {} bytes", ir::kMaxArrayBytes);
  const OpId storage =
      cx.ir.add(OpKind::Scratch, ir::Type::Void, {bytes},
                ir::StorageInfo{.name = name, .start = start_of(cx, variable).value_or(ir::Start::Zero)});
  View array = make_arrays(cx, storage, name, element, extents);
  if (values.type()) store_nonzero(cx, array, values.scalars(), variable.span);
  array.is_const = variable.type.is_const;
  return array;
}

View make_buffer(Context& cx, const Variable& parameter, size_t position, const std::vector<OpId>& extents,
                 const std::vector<OpId>& strides) {
  const Type* element = base_type(cx, parameter.type);
  if (!element->is_data() || element->kind == TypeKind::Array)
    fail(cx, parameter.span, "an array holds numbers or structs");
  const ir::ParamRef reference{static_cast<int>(position)};
  const OpId buffer = cx.ir.at(parameter.span).add(OpKind::Buffer, ir::Type::Void, {}, reference);
  View array = make_arrays(cx, buffer, std::string(parameter.name), element, extents, strides);
  array.level.group = nullptr;
  array.is_const = parameter.type.is_const;
  array.is_streaming = parameter.is_streaming;
  return array;
}

}  // namespace safecuda::frontend

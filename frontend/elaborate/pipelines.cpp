// Declares pipelines, and lends their slots to the bodies of `produce` and `consume`.
#include <fmt/format.h>

#include "frontend/elaborator.h"
#include "ir/nvidia/abi.h"
#include "ir/primitive.h"

namespace safecuda::frontend {
namespace {

constexpr int64_t kMaxDepth = 1024;

}  // namespace

const Type* Elaborator::pipeline_type(const NamePart& part, Span span) {
  std::vector<Value> arguments = template_arguments(part);
  if (arguments.size() != 2 || arguments[0].kind != ValueKind::Type || !arguments[1].constants ||
      !ir::is_integer(arguments[1].type->scalar)) {
    fail(Code::Type, span, "a pipeline takes the type of a slot, and the number of slots",
         "write `SHARED pipeline<Stage, 4> pipe;`");
  }
  const Type* slot = arguments[0].type;
  if (!slot->is_data()) fail(Code::Type, span, fmt::format("a slot cannot hold a `{}`", slot->name));
  const ir::Wide depth = ir::integer_value(arguments[1].constants->front());
  if (depth < 1 || depth > kMaxDepth)
    fail(Code::Type, span,
         fmt::format("a pipeline has from 1 to {} slots, and this one has {}", kMaxDepth, depth));
  arguments[1].type = type_of(ir::Type::I32);
  arguments[1].constants =
      std::make_shared<std::vector<ir::Scalar>>(1, ir::integer_scalar(ir::Type::I32, depth));

  const Type*& type = program_.pipeline_types[identity_of(arguments)];
  if (!type) {
    // With a declaration, its arguments are deduced as those of a struct are.
    type = &program_.types.add(
        {.kind = TypeKind::Handle,
         .name = "pipeline" + spell(arguments),
         .element = slot,
         .count = static_cast<int64_t>(depth),
         .declaration = &program_.tree.declarations.emplace_back(Declaration{.name = "pipeline"})});
    program_.template_arguments[type] = std::move(arguments);
  }
  return type;
}

// The number of blocks whose rings advance together.
int Elaborator::cluster_of_pipeline(const LevelSyntax& syntax, Span span) {
  const int64_t blocks = level_size(syntax);
  if (syntax.name != LevelName::Block || blocks == 1) {
    const Level level = resolve_level(syntax);
    if (may_be_wider(level, level_of(*group_)) || may_be_wider(level_of(*group_), level)) {
      reject(Code::Level, syntax.span,
             fmt::format("a pipeline belongs to the current group, which is {}", frontend::describe(*group_)),
             "leave the level out, or write `block:n` for the rings of a cluster");
    }
    return 1;
  }
  // Only a caller can put a function of one block into a cluster.
  if (ir_.function().kind == ir::FunctionKind::Definition && !mode_.is_muted) throw SizeMakesTemplate{};
  infer({.blocks = Need{.span = span}});
  const Group* cluster = group_;
  while (cluster &&
         (cluster->unit == Unit::Thread || !cluster->size.is_fixed() || cluster->size.least != blocks))
    cluster = cluster->parent;
  if (!cluster || threads_of(*group_).least < block_.most) {
    reject(
        Code::Resource, span,
        fmt::format("a `block:{0}` pipeline stands in a whole block, inside a scope of `block:{0}`", blocks),
        fmt::format("put it inside `invoke(block:{}) {{ invoke(block:1) {{ ... }} }}`", blocks));
    return 1;
  }
  const Override whole(group_, cluster);
  make_cluster(blocks, "a pipeline", span);
  return static_cast<int>(blocks);
}

Value Elaborator::declare_pipeline(const Variable& variable) {
  const TypeSyntax& syntax = variable.type;
  const std::optional<ir::Start> start = start_of(variable);
  if (!start || syntax.is_const || syntax.is_reference || syntax.is_array_or_pointer()) {
    fail(Code::Type, variable.span, "a pipeline is declared alone, with no `const`, extent or initial value",
         "write `SHARED pipeline<Stage, 4> pipe;`");
  }
  require_one_block("SHARED pipeline", variable.span);
  // Which groups use a ring depends on how often the patterns repeat.
  if (!threads_of(*group_).is_fixed() && !mode_.is_muted) throw SizeMakesTemplate{};
  const Type* type = base_type(syntax);
  const std::string name(variable.name);
  const int64_t alignment = ir::kWideAccessBytes;
  const int64_t slot_bytes = (type->element->bytes + alignment - 1) / alignment * alignment;
  const int blocks = syntax.level ? cluster_of_pipeline(*syntax.level, variable.span) : 1;
  const ir::StorageInfo storage{.name = name,
                                .bytes = slot_bytes * type->count,
                                .start = *start,
                                .padding = (slot_bytes - type->element->bytes) * type->count};
  const OpId shared = ir_.at(variable.span).add(OpKind::Shared, ir::Type::Void, {}, storage);
  const OpId ring = ir_.add(OpKind::Pipeline, ir::Type::Void, {shared},
                            ir::PipelineInfo{name, static_cast<int>(type->count), slot_bytes, blocks});
  return {.kind = ValueKind::Pipeline, .type = type, .view = std::make_shared<View>(View{.arrays = {ring}})};
}

void Elaborator::execute_with_slot(const Statement& statement) {
  const bool produces = statement.kind == StatementKind::Produce;
  const std::string_view word = produces ? "produce" : "consume";
  const Value pipeline = evaluate(*statement.value);
  if (pipeline.kind != ValueKind::Pipeline)
    fail(Code::Type, statement.value->span,
         fmt::format("`{}` takes a pipeline, and this is {}", word, describe(pipeline)));
  require_one_block(word, statement.span);
  const OpId ring = pipeline.view->arrays[0];
  ir_.at(statement.span);
  const OpId holder = produces ? ir_.add(OpKind::Produce, ir::Type::Void, {ring})
                               : ir_.add(OpKind::Consume, ir::Type::Void, {ring}, ir::ConsumeInfo{});
  ir_.within(holder, [&] {
    in_scope([&] {
      Value slot = make_contents(ir_.add(OpKind::Slot, ir::Type::Void, {ring}), std::string(statement.name),
                                 pipeline.type->element);
      slot.is_const = !produces;
      declare(statement.name, statement.span, std::move(slot));
      execute(statement.body->statements, statement.body->end);
    });
  });
}

}  // namespace safecuda::frontend

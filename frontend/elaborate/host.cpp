// What only host functions have: scratch arrays and launches.
#include <fmt/format.h>

#include <algorithm>

#include "frontend/elaborator.h"

namespace safecuda::frontend {
namespace {

bool needs_device(OpKind kind) {
  return is_of(kind, ir::OpClass::Position) || kind == OpKind::Unknown ||
         ir::effect_of(kind) == ir::Effect::Collective || kind == OpKind::Shared || kind == OpKind::State ||
         kind == OpKind::Atomic || kind == OpKind::Address || kind == OpKind::Asm;
}

// -1, which refuses the launch, where an extent is negative or the product is too large.
OpId bytes_of(Emitter& ir, const std::vector<OpId>& extents, int64_t element_bytes) {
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

bool Elaborator::is_in_host_function() const {
  const Frame* frame = frame_;
  while (frame && frame->callee->syntax->role == FunctionRole::Lambda) frame = frame->caller;
  return frame && frame->callee->syntax->role == FunctionRole::Host && !mode_.is_constant;
}

void Elaborator::check_host_code(const ir::Function& function) {
  ir::walk(function, function.body, [&](OpId id) {
    const ir::Op& op = function[id];
    if (op.kind == OpKind::Call && !op.info<ir::CallInfo>().has_body) {
      reject(Code::Name, op.span, fmt::format("`{}` has no body", op.info<ir::CallInfo>().name));
    } else if (needs_device(op.kind) && op.kind != OpKind::Unknown) {
      reject(Code::Type, op.span, "a host function has no threads, so this belongs in a kernel");
    }
  });
}

Value Elaborator::declare_scratch(const Variable& variable, const Argument* initial) {
  const std::string name(variable.name);
  const bool has_values =
      initial && (initial->value.kind != ValueKind::List || !initial->value.parts.empty());
  const Type* element = base_type(variable.type);
  if (!element || !element->is_data() || element->kind == TypeKind::Array || variable.type.level) {
    fail(Code::Type, variable.span, "a scratch array holds numbers or structs, and has no level");
  }
  std::vector<OpId> extents;
  Value values;
  if (has_values || (initial && element->has_initializers)) {
    values = convert(initial->value, declared_type(variable, initial), initial->span);
    for (const Type* row = values.type; row->kind == TypeKind::Array; row = row->element)
      extents.push_back(ir_.i64(row->count));
  } else {
    for (const Expr* extent : variable.type.extents) {
      if (!extent) fail(Code::Type, variable.span, "this array needs a size");
      extents.push_back(admitted_extent(*extent));
    }
  }
  const OpId bytes = bytes_of(ir_.at(variable.span), extents, element->bytes);
  if (ir_.integer_of(bytes) == -1) {
    fail(Code::Limit, variable.span, fmt::format("an array takes from 0 to {} bytes", ir::kMaxArrayBytes));
  }
  const OpId storage =
      ir_.add(OpKind::Scratch, ir::Type::Void, {bytes},
              ir::StorageInfo{.name = name, .start = start_of(variable).value_or(ir::Start::Zero)});
  Value array = make_arrays(storage, name, element, extents, {});
  if (values.type) store_nonzero(array, values, variable.span);
  array.is_const = variable.type.is_const;
  return array;
}

// The operands of a Launch for one array.
void Elaborator::send_array(const Value& array, std::vector<OpId>& operands, Span span) {
  const View& view = *array.view;
  const OpKind kind = view.arrays.empty() ? OpKind::Local : ir_[ir_[view.arrays[0]].operands[0]].kind;
  if (kind == OpKind::Local) {
    fail(Code::Type, span, fmt::format("`{}` is not on the device", view.name),
         "copy it into an array that the host function declares");
  }
  const ir::Op& root = ir_[view.arrays[0]];
  const ir::ArrayParts parts = ir::array_parts(root);
  OpId offset = ir_.at(span).i64(root.info<ir::ArrayInfo>().offset - scalar_fields(*array.type)[0].offset);
  for (size_t i = 0; i < view.axes.size(); i++) {
    const OpId coordinate = ir_.binary(OpKind::Add, view.axes[i].origin, view.axes[i].offset);
    offset = ir_.binary(OpKind::Add, offset, ir_.binary(OpKind::Mul, coordinate, parts.strides[i]));
  }
  operands.insert(operands.end(), {parts.storage, offset});
  for (const Axis& axis : std::span(view.axes).subspan(view.indexed)) operands.push_back(axis.extent);
  const OpId element = ir_.i64(array.type->bytes);
  for (const OpId stride : parts.strides.subspan(view.indexed, view.rank())) {
    if (view.is_member && array.type->kind == TypeKind::Struct) {
      require(OpKind::Require, ir_.binary(OpKind::Eq, ir_.binary(OpKind::Rem, stride, element), ir_.i64(0)),
              {Code::Contract,
               {fmt::format("the elements of `{}` are not a whole number of elements apart", view.name)}});
    }
    operands.push_back(ir_.binary(OpKind::Div, stride, element));
  }
}

// Each instance is elaborated once, and stands before its callers in the module.
KernelInstance& Elaborator::instantiate_kernel(Program& program, const Callee& kernel,
                                               const Arguments* arguments) {
  std::string key = kernel.identity.substr(0, kernel.identity.find(';'));
  for (size_t i = 0; arguments && i < arguments->size(); i++) {
    const Value& value = (*arguments)[i].value;
    const bool is_open = kernel.syntax->parameters[i].type.kind == TypeSyntax::Kind::Auto;
    if (value.kind == ValueKind::Functions || is_open)
      key += fmt::format(";{}{}", value.type ? value.type->id : 0, identity_of_function(value));
  }
  const auto [entry, is_new] = program.kernels.try_emplace({kernel.symbol, key});
  KernelInstance& instance = entry->second;
  if (!is_new) return instance;
  // Lambdas and overloads give instances that are spelled alike.
  const int namesakes = program.kernel_names[kernel.name]++;
  Callee named = kernel;
  if (namesakes > 0) named.name += fmt::format(" #{}", namesakes + 1);
  const auto elaborator = std::make_unique<Elaborator>(program);
  elaborator->launch_arguments_ = arguments;
  elaborator->elaborate_entry_point(named);
  if (!elaborator->failed_) instance.position = program.module.functions.size() - 1;
  return instance;
}

Value Elaborator::launch(const Callee& kernel, const Arguments& arguments, Span span) {
  if (mode_.is_muted) return {};
  if (!kernel.syntax->body) fail(Code::Name, span, fmt::format("the kernel `{}` has no body", kernel.name));
  const KernelInstance& instance = instantiate_kernel(program_, kernel, &arguments);
  if (!instance.position) abandon();
  const std::string name = program_.module.functions[*instance.position].name;
  const Override threads(block_, fixed_count(program_.module.functions[*instance.position].plan.threads));
  const std::vector<Variable>& parameters = kernel.syntax->parameters;
  std::vector<OpId> operands;
  OpId guard = ir_.boolean(true);
  in_scope(kernel.scope, [&] {
    for (size_t i = 0; i < parameters.size(); i++) {
      if (parameters[i].type.extents.empty()) bind(parameters[i].name, arguments[i].value);
    }
    for (size_t i = 0; i < parameters.size(); i++) {
      const auto& [value, place, code] = arguments[i];
      if (parameters[i].type.extents.empty()) {
        operands.insert(operands.end(), value.scalars.begin(), value.scalars.end());
        send_captures(value, operands, place);
        continue;
      }
      Variable target = parameters[i];
      target.strides.clear();
      const Override proved(mode_.is_contract, true);
      const Value array = lower(arguments[i], target, std::nullopt, true);
      send_array(array, operands, place);
      guard = ir_.both(guard, array.view->guard);
      bind(target.name, array);
    }
    state_requirements(kernel, OpKind::Require, span);
  });
  ir_.at(span).branch(
      guard, [&] { ir_.add(OpKind::Launch, ir::Type::Void, std::move(operands), ir::LaunchInfo{name}); });
  return {};
}

}  // namespace safecuda::frontend

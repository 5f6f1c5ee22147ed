#include "runtime/launch/launcher.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "base/numbers.h"
#include "runtime/launch/launch_fault.h"
#include "runtime/launch/queue.h"

namespace safecuda::runtime {
namespace {

using Kind = Argument::Kind;

// Whether an array of `element`, with one more dimension, can stand for an array of the parameter's structs.
bool spans_a_struct(const ir::Parameter& parameter, const Argument& array) {
  const auto has_its_type = [&](const ir::Field& field) { return field.type == array.element; };
  return is_struct(parameter) && array.shape.size() == parameter.extents.size() + 1 &&
         (array.element == ir::Type::U8 || std::ranges::all_of(parameter.fields, has_its_type)) &&
         ir::Wide{array.shape.back()} * ir::size_of(array.element) == parameter.element_bytes &&
         (array.shape.back() == 1 || given_stride(array, array.shape.size() - 1) == 1);
}

bool has_element_type(const ir::Parameter& parameter, const Argument& array) {
  if (!is_struct(parameter)) return array.element == parameter.fields[0].type;
  return array.element == ir::Type::Void && array.bytes == parameter.element_bytes;
}

std::string element_name(const Argument& array) {
  if (array.element == ir::Type::Void) return fmt::format("records of {} bytes", array.bytes);
  return std::string(ir::name_of(array.element));
}

// "a[m][n + 1]"
std::string declaration_of(const ir::Parameter& parameter) {
  std::string text = parameter.name;
  for (const ir::Expression& extent : parameter.extents) text += fmt::format("[{}]", extent.text);
  return text;
}

}  // namespace

// Fills in one call's Binding, or refuses the call.
class Launcher::Binder {
 public:
  Binder(const Launcher& launcher, std::span<const Argument> arguments, Binding& binding)
      : launcher_(launcher), parameters_(launcher.parameters_), arguments_(arguments), binding_(binding) {}

  void measure() {
    std::vector<int> unknowns;
    for (size_t i = 0; i < parameters_.size(); i++) {
      if (parameters_[i].is_array()) {
        check_form(parameters_[i], arguments_[i]);
      } else if (arguments_[i].kind == Kind::Missing) {
        unknowns.reserve(parameters_.size());
        unknowns.push_back(static_cast<int>(i));
      } else {
        read_scalar(parameters_[i], arguments_[i], slots_of(i));
      }
    }
    if (!unknowns.empty()) infer(unknowns);
    shown_ = &binding_;
    if (const std::optional<ir::OpId> refusing = launcher_.setup_.run(binding_.values)) refuse_for(*refusing);
    for (size_t i = 0; i < parameters_.size(); i++) {
      if (parameters_[i].is_array()) {
        lay_out(i);
      } else {
        binding_.launch.arguments[i].fields.assign(slots_of(i), slots_of(i) + parameters_[i].fields.size());
      }
    }
    size_grid(launcher_.function_);
    for (const ir::OpId latch : launcher_.setup_.latches()) add_rows(launcher_.function_[latch]);
  }

  // For a Binding that has been measured.
  void place(const Queue& queue) {
    shown_ = &binding_;
    for (size_t i = 0; i < parameters_.size(); i++) {
      if (!parameters_[i].is_array()) continue;
      ir::BoundArgument& bound = binding_.launch.arguments[i];
      if (arguments_[i].kind == Kind::Array && bound.bytes != 0)
        check_strides(parameters_[i], arguments_[i], layout(i));
      check_memory(parameters_[i], arguments_[i], bound.bytes, queue);
      bound.data = arguments_[i].data;
    }
    for (size_t i = 0; i < parameters_.size(); i++) {
      if (parameters_[i].is_array() && parameters_[i].writable) check_overlaps(i);
    }
  }

 private:
  ir::Bits* slots_of(size_t i) const {
    return binding_.values.data() + launcher_.setup_.first_slot_of_parameter(i);
  }
  int64_t number(ir::OpId value) const { return static_cast<int64_t>(launcher_.value(binding_, value)); }
  ArrayLayout layout(size_t i) const { return launcher_.layout(binding_, i); }

  template <typename... Values>
  [[noreturn]] void refuse(Span span, fmt::format_string<const Values&...> reason,
                           const Values&... values) const {
    launcher_.refuse(span, fmt::format(reason, values...), shown_);
  }

  void read_scalar(const ir::Parameter& scalar, const Argument& argument, ir::Bits* slot) const {
    if (argument.kind == Kind::Number && !is_struct(scalar)) {
      const std::optional<ir::Scalar> value = convert_checked(argument.number, scalar.fields[0].type);
      if (!value)
        refuse(scalar.span, "`{}` has type {}, which cannot hold {}", scalar.name, scalar.type_name,
               ir::to_string(argument.number));
      *slot = value->bits;
    } else if (argument.kind == Kind::Bytes && argument.bytes == scalar.element_bytes &&
               argument.data != nullptr) {
      for (const ir::Field& field : scalar.fields)
        *slot++ = ir::load_scalar(field.type, static_cast<const char*>(argument.data) + field.offset).bits;
    } else {
      const std::string given = argument.kind == Kind::Number  ? "a number"
                                : argument.kind == Kind::Bytes ? fmt::format("{} bytes", argument.bytes)
                                                               : "an array";
      refuse(scalar.span, "`{}` is one {}, but was given {}", scalar.name, scalar.type_name, given);
    }
  }

  void check_form(const ir::Parameter& array, const Argument& argument) const {
    if (argument.kind == Kind::Number || argument.kind == Kind::Bytes)
      refuse(array.span, "`{}` is an array, but was given a single value", array.name);
    if (argument.kind != Kind::Array && argument.kind != Kind::Shape) return;
    const bool is_array = argument.kind == Kind::Array || argument.element != ir::Type::Void;
    if (!argument.strides.empty() && argument.strides.size() != argument.shape.size()) {
      throw UsageError(fmt::format("`{}` was given {} extents and {} strides", array.name,
                                   argument.shape.size(), argument.strides.size()));
    }
    if (is_array && spans_a_struct(array, argument)) return;
    if (is_array && !has_element_type(array, argument)) {
      refuse(array.span, "`{}` holds {}, but was given an array of {}", array.name, array.type_name,
             element_name(argument));
    }
    const size_t rank = array.extents.size();
    if (argument.shape.size() > rank || (is_array && argument.shape.size() < rank)) {
      refuse(array.span, "`{}` has {} dimension{}, but was given the shape {}", declaration_of(array), rank,
             rank == 1 ? "" : "s", argument.shape);
    }
  }

  void infer(std::vector<int>& unknowns) const {
    if (const auto conflict = launcher_.inference_.infer(arguments_, unknowns, binding_.values)) {
      const ir::Parameter& array = parameters_[conflict->array];
      const ir::Parameter& unknown = parameters_[conflict->unknown];
      refuse(array.span, "`{}` was given {} for `{}`, which no {} `{}` of 0 or more gives", array.name,
             conflict->given, conflict->expression->text, unknown.type_name, unknown.name);
    }
    if (unknowns.empty()) return;
    std::vector<std::string_view> names;
    for (const int unknown : unknowns) names.emplace_back(parameters_[unknown].name);
    throw UsageError(fmt::format("`{}` needs a value for `{}`, which the arrays given do not determine",
                                 launcher_.function_.name, fmt::join(names, "`, `")));
  }

  // An operation of the setup.
  [[noreturn]] void refuse_for(ir::OpId id) const {
    const ir::Function& function = launcher_.function_;
    const ir::Op& op = function[id];
    if (ir::is_primitive(op.kind)) {
      const std::string_view text = launcher_.sources_->text(op.span);
      const bool divides =
          op.kind == ir::OpKind::Div || op.kind == ir::OpKind::Rem || op.kind == ir::OpKind::CeilDiv;
      if (divides && number(op.right()) == 0) refuse(op.span, "`{}` divides by zero", text);
      refuse(op.span, "`{}` overflows {}", text, ir::name_of(op.type));
    }
    const auto& info = op.info<ir::RequireInfo>();
    const auto bits_of = [&](ir::OpId value) { return launcher_.value(binding_, value); };
    Diagnostic diagnostic{.span = op.span, .message = ir::message_of(function, op, bits_of)};
    if (info.origin.span.file && info.origin.span != op.span) diagnostic.notes.push_back(info.origin);
    launcher_.refuse(std::move(diagnostic), shown_);
  }

  void lay_out(size_t index) const {
    const ir::Parameter& array = parameters_[index];
    const auto not_negative = [&](const ir::Expression& expression, std::string_view role) {
      const int64_t value = number(expression.value);
      if (value < 0)
        refuse(array.span, "the {} `{}` of `{}` is negative: {}", role, expression.text, array.name, value);
      return value;
    };
    // A product that wraps has passed the limit on the way, and bytes_spanned refuses its extents.
    uint64_t packed = 1;
    for (size_t d = array.extents.size(); d-- > 0;) {
      Dimension& dimension = binding_.dimensions[launcher_.first_dimensions_[index] + d];
      dimension.extent = not_negative(array.extents[d], "extent");
      dimension.stride = array.strides.empty() ? static_cast<int64_t>(packed & INT64_MAX)
                                               : not_negative(array.strides[d], "stride");
      packed *= dimension.extent;
    }
    const ArrayLayout declared = layout(index);
    const std::optional<int64_t> bytes = bytes_spanned(declared);
    if (!bytes) refuse(array.span, "`{}` would span more than 2^40 bytes", array.name);
    binding_.launch.arguments[index].bytes = *bytes;
    const std::span<const int64_t> shape = arguments_[index].shape;
    for (size_t d = 0; d < std::min(shape.size(), array.extents.size()); d++) {
      if (shape[d] == declared.dimensions[d].extent) continue;
      refuse(array.span, "`{}` must have the shape {}, but was given {}", declaration_of(array),
             mapped(declared.dimensions, &Dimension::extent), shape);
    }
  }

  void size_grid(const ir::Function& function) const {
    ir::Wide blocks = 1;
    for (size_t axis = 0; const ir::Expression& extent : function.plan.grid) {
      const int64_t count = binding_.launch.grid[axis++] = number(extent.value);
      if (count < 0 || count > ir::kMaxBlocks) {
        refuse(function.span, "the grid dimension `{}` is {}: {}", extent.text,
               count < 0 ? "negative" : "more than 2^31 - 1 blocks", count);
      }
      blocks *= count;
    }
    if (blocks > ir::kMaxBlocks) refuse(function.span, "the grid has more than 2^31 - 1 blocks: {}", blocks);
  }

  void add_rows(const ir::Op& latch) const {
    const std::string& name = latch.info<ir::Named>().name;
    ir::Wide bytes = ir::kLatchRowBytes;
    for (const ir::OpId extent : latch.operands) {
      if (number(extent) < 0) refuse(latch.span, "an extent of `{}` is negative: {}", name, number(extent));
      bytes = std::min<ir::Wide>(bytes * number(extent), ir::kMaxArrayBytes + 1);
    }
    if (bytes > ir::kMaxArrayBytes) refuse(latch.span, "the latch `{}` has more than 2^37 rows", name);
    binding_.launch.latch_bytes += static_cast<int64_t>(bytes);
  }

  void check_strides(const ir::Parameter& array, const Argument& argument,
                     const ArrayLayout& declared) const {
    const int64_t scale = argument.shape.size() > array.extents.size() ? argument.shape.back() : 1;
    for (size_t d = 0; d < array.extents.size(); d++) {
      const int64_t wanted = declared.dimensions[d].stride * scale;
      if (argument.shape[d] == 1 || given_stride(argument, d) == wanted) continue;
      Diagnostic diagnostic{.span = array.span};
      diagnostic.message = fmt::format("`{}` must have the stride {} along dimension {}, but was given {}",
                                       array.name, wanted, d, given_stride(argument, d));
      if (array.strides.empty())
        diagnostic.remarks = {"pass a contiguous array, or declare the parameter with `stride(...)`"};
      launcher_.refuse(std::move(diagnostic), shown_);
    }
  }

  void check_memory(const ir::Parameter& array, const Argument& argument, int64_t bytes,
                    const Queue& queue) const {
    if (array.writable && argument.read_only)
      refuse(array.span, "`{}` is written, but was given a read-only array", array.name);
    if (bytes == 0) return;
    if (argument.data == nullptr) refuse(array.span, "`{}` is a null pointer", array.name);
    if (argument.kind == Kind::Buffer && argument.bytes < bytes)
      refuse(array.span, "`{}` spans {} bytes, but was given a buffer of {}", array.name, bytes,
             argument.bytes);
    if ((reinterpret_cast<uintptr_t>(argument.data) & (array.alignment - 1)) != 0) {
      refuse(array.span, "`{}` must be aligned to {} bytes, but starts at {}", array.name, array.alignment,
             argument.data);
    }
    if (const auto problem = queue.why_unreachable(argument.data, bytes, argument.memory))
      refuse(array.span, "`{}` {}", array.name, *problem);
  }

  void check_overlaps(size_t index) const {
    const ir::Parameter& array = parameters_[index];
    const std::vector<ir::BoundArgument>& bound = binding_.launch.arguments;
    const ArrayLayout written = layout(index);
    if (!array.strides.empty() && may_overlap_itself(written)) {
      refuse(array.span, "`{}` is written, and may overlap itself with the shape {} and the strides {}",
             array.name, mapped(written.dimensions, &Dimension::extent),
             mapped(written.dimensions, &Dimension::stride));
    }
    for (size_t j = 0; j < bound.size(); j++) {
      if (j == index || bound[j].bytes == 0) continue;
      if (!may_overlap(bound[index].data, written, bound[j].data, layout(j))) continue;
      const std::string message =
          fmt::format("`{}` is written, and overlaps `{}`", array.name, parameters_[j].name);
      launcher_.refuse({.span = array.span, .message = message, .notes = {{parameters_[j].span, ""}}},
                       shown_);
    }
  }

  const Launcher& launcher_;
  const std::vector<ir::Parameter>& parameters_;
  std::span<const Argument> arguments_;
  Binding& binding_;
  const Binding* shown_ = nullptr;  // A refusal lists the scalars once they are all known.
};

Launcher::Launcher(const ir::Function& function, std::shared_ptr<const Sources> sources)
    : function_(function),
      parameters_(function.plan.parameters),
      sources_(std::move(sources)),
      setup_(function),
      inference_(function, setup_),
      first_dimensions_(1) {
  for (const ir::Parameter& parameter : parameters_) {
    first_dimensions_.push_back(first_dimensions_.back() + parameter.extents.size());
  }
}

Binding Launcher::bind(std::span<const Argument> arguments, const Queue& queue) const {
  for (size_t i = 0; i < std::min(arguments.size(), parameters_.size()); i++) {
    if (parameters_[i].is_array() &&
        (arguments[i].kind == Kind::Missing || arguments[i].kind == Kind::Shape)) {
      throw UsageError(fmt::format("`{}` needs the array `{}`", function_.name, parameters_[i].name));
    }
  }
  Binding binding = measure(arguments);
  Binder(*this, arguments, binding).place(queue);
  return binding;
}

Binding Launcher::measure(std::span<const Argument> arguments) const {
  if (arguments.size() != parameters_.size()) {
    throw UsageError(
        fmt::format("`{}` takes {} arguments, not {}", function_.name, parameters_.size(), arguments.size()));
  }
  Binding binding{.launch = {std::vector<ir::BoundArgument>(parameters_.size())},
                  .values = setup_.initial_values(),
                  .dimensions = std::vector<Dimension>(first_dimensions_.back())};
  Binder(*this, arguments, binding).measure();
  return binding;
}

ArrayLayout Launcher::layout(const Binding& binding, size_t parameter) const {
  const ir::Parameter& array = parameters_[parameter];
  return {std::span(binding.dimensions).subspan(first_dimensions_[parameter], array.extents.size()),
          array.element_bytes};
}

int64_t Launcher::choose_blocks(int64_t wanted) const {
  const ir::Plan& plan = function_.plan;
  const int64_t multiple = std::lcm<int64_t>(plan.block_multiple, plan.cluster_size);
  const int64_t least = round_up(std::max(plan.min_blocks, 1), multiple);
  if (least > ir::kMaxChosenBlocks) {
    refuse(function_.span,
           fmt::format("it needs {} blocks, and `block >= n` gives at most {}", least, ir::kMaxChosenBlocks));
  }
  return std::max(least, std::min(wanted, ir::kMaxChosenBlocks) / multiple * multiple);
}

std::vector<std::string> Launcher::scalars(const Binding& binding) const {
  std::vector<std::string> scalars;
  for (size_t i = 0; i < parameters_.size(); i++) {
    if (parameters_[i].is_array()) continue;
    int slot = setup_.first_slot_of_parameter(i);
    for (const ir::Field& field : parameters_[i].fields) {
      scalars.push_back(fmt::format("{}{}{} = {}", parameters_[i].name, field.name.empty() ? "" : ".",
                                    field.name, ir::to_string({field.type, binding.values[slot++]})));
    }
  }
  return scalars;
}

void Launcher::refuse(Diagnostic diagnostic, const Binding* binding) const {
  if (const auto shown = binding != nullptr ? scalars(*binding) : std::vector<std::string>(); !shown.empty())
    diagnostic.remarks.insert(diagnostic.remarks.begin(), fmt::format("with {}", fmt::join(shown, ", ")));
  diagnostic.message = fmt::format("launch of `{}` refused: {}", function_.name, diagnostic.message);
  throw LaunchFault({LaunchFault::Part{LaunchFault::Cause::Refusal, std::move(diagnostic), sources_}});
}

}  // namespace safecuda::runtime

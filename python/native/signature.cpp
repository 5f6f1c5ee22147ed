#include "python/native/signature.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "base/error.h"

namespace safecuda::python {
namespace {

constexpr int kMaxFormulaDepth = 8;

std::vector<bool> find_sizes(const ir::Function& function) {
  const std::vector<ir::Parameter>& parameters = function.plan.parameters;
  std::vector<ir::Expression> sizes;
  for (const ir::Parameter& parameter : parameters) {
    sizes.insert(sizes.end(), parameter.extents.begin(), parameter.extents.end());
    sizes.insert(sizes.end(), parameter.strides.begin(), parameter.strides.end());
  }
  std::vector<bool> is_size(parameters.size());
  for (const ir::OpId id : runtime::parameters_in(function, sizes)) {
    const int index = function[id].info<ir::ParamRef>().parameter;
    is_size[index] = ir::is_integer(function[id].type) && !runtime::is_struct(parameters[index]);
  }
  return is_size;
}

// A _parameters.Formula.
nb::object formula_of(const ir::Function& function, ir::OpId id, int depth = 0) {
  const ir::Op& op = function[id];
  if (!ir::is_integer(op.type) || depth > kMaxFormulaDepth) return nb::none();
  if (const auto constant = ir::constant_integer(function, id))
    return nb::int_(static_cast<int64_t>(*constant));
  if (op.kind == ir::OpKind::Param)
    return nb::cast(function.plan.parameters[op.info<ir::ParamRef>().parameter].name);
  if (op.kind == ir::OpKind::Convert) return formula_of(function, op.operand(), depth);
  if (!ir::is_primitive(op.kind) || op.operands.size() != 2) return nb::none();
  return nb::make_tuple(ir::traits_of(op.kind).name, formula_of(function, op.left(), depth + 1),
                        formula_of(function, op.right(), depth + 1));
}

nb::tuple formulas_of(const ir::Function& function, const std::vector<ir::Expression>& expressions) {
  nb::list formulas;
  for (const ir::Expression& expression : expressions)
    formulas.append(formula_of(function, expression.value));
  return nb::tuple(formulas);
}

}  // namespace

Flattened::Flattened(const nb::args& positional, const nb::kwargs& named) {
  values_.reserve(positional.size() + named.size());
  names_.reserve(named.size());
  for (const nb::handle value : positional) values_.push_back(value.ptr());
  for (const auto [name, value] : named) {
    names_.push_back(name.ptr());
    values_.push_back(value.ptr());
  }
}

Signature::Signature(const runtime::Entry& entry) : entry_(entry), is_size_(find_sizes(entry.function())) {
  const nb::object python_name = nb::module_::import_("safecuda._parameters").attr("python_name");
  const std::vector<ir::Parameter>& parameters = entry.parameters();
  for (size_t i = 0; i < parameters.size(); i++) indices_[python_name(parameters[i].name)] = i;
  for (size_t i = 0; i < parameters.size(); i++) indices_[parameters[i].name.c_str()] = i;
}

size_t Signature::index_of(nb::handle name) const {
  if (PyObject* index = PyDict_GetItem(indices_.ptr(), name.ptr())) return PyLong_AsSize_t(index);
  std::vector<std::string_view> names;
  for (const ir::Parameter& parameter : entry_.parameters()) names.emplace_back(parameter.name);
  throw UsageError(fmt::format("`{}` has no parameter `{}`: it takes ({})", entry_.function().name,
                               nb::str(name).c_str(), fmt::join(names, ", ")));
}

std::pmr::vector<nb::handle> Signature::match(const Passed& passed, std::pmr::memory_resource& heap) const {
  std::pmr::vector<nb::handle> values(is_size_.size(), &heap);
  const std::span positional = passed.values.first(passed.values.size() - passed.names.size());
  for (size_t i = 0; i < passed.names.size(); i++)
    values[index_of(passed.names[i])] = passed.values[positional.size() + i];
  if (positional.empty()) return values;

  size_t others = 0;
  for (size_t i = 0; i < values.size(); i++) others += !values[i] && !is_size_[i] ? 1 : 0;
  const bool has_sizes = positional.size() > others;
  size_t next = 0;
  for (size_t i = 0; i < values.size() && next < positional.size(); i++) {
    if (!values[i] && (has_sizes || !is_size_[i])) values[i] = positional[next++];
  }
  if (next < positional.size()) {
    throw UsageError(fmt::format("`{}` takes {} arguments, but was given {}", entry_.function().name,
                                 values.size(), passed.values.size()));
  }
  return values;
}

nb::list Signature::describe() const {
  const nb::object make = nb::module_::import_("safecuda._parameters").attr("Parameter");
  const ir::Function& function = entry_.function();
  nb::list described;
  for (size_t i = 0; i < is_size_.size(); i++) {
    const ir::Parameter& parameter = entry_.parameters()[i];
    const std::string_view type =
        runtime::is_struct(parameter) ? parameter.type_name : ir::name_of(parameter.fields[0].type);
    described.append(make(parameter.name, type, formulas_of(function, parameter.extents),
                          formulas_of(function, parameter.strides), parameter.writable, bool{is_size_[i]}));
  }
  return described;
}

}  // namespace safecuda::python

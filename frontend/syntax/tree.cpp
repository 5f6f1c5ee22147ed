#include "frontend/syntax/tree.h"

#include <algorithm>

namespace safecuda::frontend {
namespace {

bool has_auto_parameter(const FunctionSyntax& function) {
  return std::ranges::any_of(function.parameters, [](const Variable& parameter) {
    return parameter.type.kind == TypeSyntax::Kind::Auto;
  });
}

}  // namespace

std::vector<const Expr*> chain_of(const Expr& expr, Operator op) {
  std::vector<const Expr*> chain;
  std::vector<const Expr*> waiting = {&expr};
  while (!waiting.empty()) {
    const Expr* next = waiting.back();
    waiting.pop_back();
    if (next->kind == ExprKind::Binary && next->op == op) {
      waiting.insert(waiting.end(), next->operands.rbegin(), next->operands.rend());
    } else {
      chain.push_back(next);
    }
  }
  return chain;
}

bool is_name(const Expr& expr, std::string_view name) {
  return expr.kind == ExprKind::Name && expr.name.is_plain() && expr.name.parts[0].text == name;
}

bool mentions(const Expr& expr, std::string_view name) {
  std::vector<const Expr*> waiting = {&expr};
  while (!waiting.empty()) {
    const Expr* next = waiting.back();
    waiting.pop_back();
    if (is_name(*next, name) || (next->lambda && next->lambda->mentioned.contains(name))) return true;
    waiting.insert(waiting.end(), next->operands.begin(), next->operands.end());
  }
  return false;
}

bool is_template(const FunctionSyntax& function) {
  return !function.template_parameters.empty() || has_auto_parameter(function);
}

bool needs_arguments(const FunctionSyntax& function) {
  const auto lacks_default = [](const TemplateParameter& parameter) {
    return !parameter.fallback.type && !parameter.fallback.value;
  };
  return std::ranges::any_of(function.template_parameters, lacks_default) || has_auto_parameter(function);
}

Span place_of(const Sources& sources, std::string_view name) {
  FileId id{0};
  for (const SourceFile& file : sources.files()) {
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(name.data()) - reinterpret_cast<uintptr_t>(file.text.data());
    if (offset < file.text.size())
      return {id, static_cast<uint32_t>(offset), static_cast<uint32_t>(offset + name.size())};
    id.index++;
  }
  return {};
}

}  // namespace safecuda::frontend

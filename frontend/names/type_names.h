// Resolves the syntax of types.
#pragma once

#include "frontend/core/core.h"

namespace safecuda::frontend {

const Type* base_type(Context& cx, const TypeSyntax& syntax);  // Without its declarator. Null for `auto`.
const Type* full_type(Context& cx, const TypeSyntax& syntax);
// For an alias or a template argument. A type has no `&`, so a write through it would go to a copy.
const Type* named_type(Context& cx, const TypeSyntax& syntax);
// The type of an operand that is not evaluated. An array of constant size has an array type.
const Type* type_of_operand(Context& cx, const Expr& expr);
// The initial value supplies what `auto` and `[]` leave open.
const Type* declared_type(Context& cx, const Variable& variable, const Argument* initial);
const Type* pipeline_type(Context& cx, const NamePart& part, Span span);
std::vector<Value> template_arguments(Context& cx, const NamePart& part);
// Binds the parameters in the current scope. An argument that is Nothing, or missing, takes its default.
std::vector<Value> bind_template_parameters(Context& cx, const std::vector<TemplateParameter>& parameters,
                                            std::vector<Value> arguments, std::string_view owner, Span span);

}  // namespace safecuda::frontend

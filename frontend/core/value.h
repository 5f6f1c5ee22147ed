// What an expression or a name means while it is elaborated.
#pragma once

#include <variant>

#include "frontend/core/view.h"

namespace safecuda::frontend {

class Value;
struct Captures;
struct FunctionSymbol;
struct LazySymbol;

// A number, a tile or a struct, as its scalars.
struct RValue {
  const Type* type = nullptr;
  std::vector<OpId> scalars{};
  bool is_const = false;
  bool is_untyped = false;  // A float, or a tile of them: see `keep_untyped`.
};

// As an RValue, but of use in any function.
struct Constant {
  Constant(const Type* type, std::vector<ir::Scalar> scalars)
      : type(type), scalars(std::make_shared<std::vector<ir::Scalar>>(std::move(scalars))) {}
  Constant(const Type* type, ir::Wide integer)
      : Constant(type, {ir::integer_scalar(type->scalar, integer)}) {}

  ir::Scalar scalar() const { return scalars->front(); }

  const Type* type;
  std::shared_ptr<const std::vector<ir::Scalar>> scalars;
  bool is_untyped = false;
};

// The places, beside a View: a number or a tile in a Var, and a struct whose fields are places of their own.
struct VariableRef {
  const Type* type = nullptr;
  OpId var;
  std::optional<Level> level{};  // If it declares one.
  bool is_const = false;
};
struct Record {
  const Type* type = nullptr;
  std::vector<Value> fields;
  bool is_const = false;
};

// The handles, which exist only while compiling.
struct Address {
  std::shared_ptr<const Value> target;  // It is not in memory.
};
struct List {  // In braces, before it has a type.
  std::vector<Value> items;
  std::vector<std::string_view> designators;  // One for each item, and empty if it has none.
};
struct Transposed {  // For `mma`.
  View array;
};
struct Text {
  std::string_view text;
};
struct Closure {
  const Type* type = nullptr;
  std::shared_ptr<const Captures> captures;
};
struct Counter {
  View cell;
};
struct Latch {  // Or the rows, the row or the seat that its first indices name.
  std::string name;
  OpId rows{};
  std::vector<OpId> extents{};  // The last is of the seats.
  std::vector<std::pair<OpId, Span>> indices{};

  size_t rank() const { return extents.size() - indices.size(); }
};
struct Pipeline {
  const Type* type = nullptr;
  OpId ring;
};
struct Functions {
  std::string_view name;
  std::vector<FunctionSymbol*> overloads;  // None for a built-in function.
  std::vector<Value> template_arguments;
  std::shared_ptr<const Value> object;  // Of a member function.
  bool is_qualified = false;            // They were named with the program's own namespace.
};

// What only a name can mean.
struct TypeName {
  const Type* type = nullptr;
  LazySymbol* pattern = nullptr;  // Inside a struct template, its name is the instance until given arguments.
};
struct GroupName {
  const Cut* cut = nullptr;  // Null if its `at` had an error.
};
struct BuiltinVariable {
  std::optional<OpKind> source;  // Nothing for the size of a block.
  bool has_axes = false;
};
enum class BuiltinTemplate : uint8_t { IsSame, Tile, Pipeline };
enum class Uncaptured : uint8_t { OutsideLambda, OnHost };  // A variable that is out of reach.
struct Poison {};                                           // Its declaration had an error.

using Nothing = std::monostate;

class Value {
 public:
  Value() = default;
  template <typename Kind>
    requires(!std::same_as<Kind, Value>)
  Value(Kind meaning) : meaning_(std::move(meaning)) {}

  template <typename... Kinds>
  bool is() const {
    return (std::holds_alternative<Kinds>(meaning_) || ...);
  }
  template <typename Kind>
  const Kind& as() const {
    return std::get<Kind>(meaning_);
  }
  // Null if it is of another kind.
  template <typename Kind>
  const Kind* get_if() const {
    return std::get_if<Kind>(&meaning_);
  }
  template <typename Kind>
  Kind* get_if() {
    return std::get_if<Kind>(&meaning_);
  }

  const View& view() const { return as<View>(); }
  OpId scalar() const { return as<RValue>().scalars[0]; }
  const std::vector<OpId>& scalars() const;  // None unless it is an RValue.
  const Type* type() const;                  // An array's is that of its elements. Null for most handles.

  bool is_number() const { return is<RValue>() && type()->is_number(); }
  bool is_array() const { return is<View>() && view().rank() > 0; }
  bool is_place() const { return is<VariableRef, Record, View>() && !is_array(); }
  bool is_data() const { return is<RValue>() || is_place(); }
  bool is_struct() const { return is_data() && type()->kind == TypeKind::Struct; }
  bool is_tile() const { return is_data() && type()->kind == TypeKind::Tile; }
  std::optional<ir::Wide> constant_integer() const;  // Nothing unless it is a Constant of an integer type.
  bool holds_state() const;  // Whether it refers to operations of the function that made it.

  // A kind that cannot be const, or untyped, never is.
  bool is_const() const;
  bool is_untyped() const;
  void add_const(bool is_const);
  void set_untyped(bool is_untyped);

 private:
  std::variant<Nothing, RValue, Constant, VariableRef, Record, View, Address, List, Transposed, Text, Closure,
               Counter, Latch, Pipeline, Functions, TypeName, GroupName, BuiltinVariable, BuiltinTemplate,
               Namespace*, LazySymbol*, Uncaptured, Poison>
      meaning_;
};

struct Argument {
  Value value;
  Span span;
  // What evaluates it. It is placed once the callee is known, with the load that a by-value parameter needs.
  Region code{};
};
using Arguments = std::vector<Argument>;

// Text that is equal for equal template arguments, and text for people: "<float, 128>".
std::string identity_of(const std::vector<Value>& arguments);
std::string spell(const std::vector<Value>& arguments);
// Equal for two function values only if they mean the same code. Empty for any other value.
std::string identity_of_function(const Value& value);

}  // namespace safecuda::frontend

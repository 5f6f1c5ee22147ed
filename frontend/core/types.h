// The language's types. Each exists once, so pointers to them compare as the types do.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/lists.h"
#include "ir/layout.h"
#include "ir/plan.h"

namespace safecuda::frontend {

struct Expr;
struct Namespace;
struct Type;

struct Field {
  std::string_view name;
  const Type* type = nullptr;
  const Expr* initializer = nullptr;
  int64_t offset = 0;
  int64_t first_scalar = 0;
  int64_t first_leaf = 0;
};

enum class TypeKind : uint8_t {
  Void,
  Scalar,
  Enum,
  Struct,
  Array,
  Tile,
  Handle,  // Exists only while compiling: a lambda, a pipeline, or one of those below.
};

enum class Handle : uint8_t { View, Address, List, Transposed, Text, Counter, Latch, Function, Name };

struct Type {
  TypeKind kind = TypeKind::Void;
  std::string name;
  ir::Type scalar = ir::Type::Void;  // Of a Scalar or an Enum.
  const Type* element = nullptr;
  int64_t count = 0;
  ir::Shape shape{};                 // Of a Tile.
  std::vector<Field> fields{};       // A tile of structs has a tile for each.
  Namespace* members = nullptr;      // Enumerators, member functions and static members.
  std::string_view template_name{};  // Without its arguments, which can be deduced.
  bool is_scoped = false;

  int id = 0;
  int64_t bytes = 0;
  int64_t alignment = 1;
  int64_t scalar_count = 0;
  int64_t leaf_count = 0;  // As scalar_count, with each array counted as one element.
  int depth = 0;
  bool has_array = false;
  bool has_tile = false;
  bool has_initializers = false;  // Its default value may not be all zeros.

  bool is_number() const { return kind == TypeKind::Scalar || kind == TypeKind::Enum; }
  bool is_pipeline() const { return kind == TypeKind::Handle && element != nullptr; }  // Of `count` slots.
  // One value of the ir holds it.
  bool is_leaf() const { return is_number() || (kind == TypeKind::Tile && element->is_number()); }
  // Of a number, or of a tile's elements. Void for anything else.
  ir::Type leaf_scalar() const { return kind == TypeKind::Tile ? element->scalar : scalar; }
  bool is_data() const { return kind != TypeKind::Void && kind != TypeKind::Handle; }
  const Field* find_field(std::string_view field_name) const;
  void add_field(Field field);
};

class Types {
 public:
  Types();

  const Type* of(ir::Type scalar) const { return &types_[static_cast<size_t>(scalar)]; }
  const Type* of(Handle handle) const { return &types_[kScalars + static_cast<size_t>(handle)]; }
  const Type* array(const Type* element, int64_t count);
  const Type* tile(const Type* element, const ir::Shape& shape);
  Type& add(Type type);

 private:
  static constexpr size_t kScalars = static_cast<size_t>(ir::Type::F64) + 1;

  std::deque<Type> types_;  // The scalars come first and then the handles, each in the order of its enum.
  std::map<std::pair<int, int64_t>, const Type*> arrays_;
  std::map<std::pair<int, ir::Shape>, const Type*> tiles_;
};

// A type's scalars in memory order, with names such as "corner.y" and "v[2]".
std::vector<ir::Field> scalar_fields(const Type& type);
// The same, each with its shape if it is a tile.
using LeafVisitor = std::function<void(const ir::Field&, const ir::Shape&)>;
void for_each_leaf(const Type& type, const LeafVisitor& visit, const std::string& name = {},
                   int64_t offset = 0);

// C++'s integer promotion and usual arithmetic conversions. `half` with `bfloat16` gives `float`.
ir::Type promoted(ir::Type type);
ir::Type common_type(ir::Type left, ir::Type right);

}  // namespace safecuda::frontend

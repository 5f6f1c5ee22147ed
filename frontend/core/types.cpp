#include "frontend/core/types.h"

#include <algorithm>

#include "base/numbers.h"

namespace safecuda::frontend {

const Field* Type::find_field(std::string_view field_name) const {
  const auto found = std::ranges::find(fields, field_name, &Field::name);
  return found == fields.end() ? nullptr : &*found;
}

void Type::add_field(Field field) {
  const Type& type = *field.type;
  field.offset = round_up(bytes, type.alignment);
  field.first_scalar = scalar_count;
  field.first_leaf = leaf_count;
  bytes = field.offset + type.bytes;
  alignment = std::max(alignment, type.alignment);
  scalar_count += type.scalar_count;
  leaf_count += type.leaf_count;
  depth = std::max(depth, type.depth + 1);
  has_array |= type.has_array;
  has_tile |= type.has_tile;
  has_initializers |= type.has_initializers || field.initializer != nullptr;
  fields.push_back(field);
}

Types::Types() {
  for (size_t i = 0; i < kScalars; i++) {
    const auto scalar = static_cast<ir::Type>(i);
    add({scalar == ir::Type::Void ? TypeKind::Void : TypeKind::Scalar, std::string(ir::name_of(scalar)),
         scalar});
  }
  for (const char* name : {"view", "pointer to a variable", "list in braces", "transposed array", "string",
                           "counter", "latch", "function", "name with no value"})
    add({TypeKind::Handle, name});
}

Type& Types::add(Type type) {
  type.id = static_cast<int>(types_.size());
  if (type.is_number()) {
    type.bytes = type.alignment = ir::size_of(type.scalar);
    type.scalar_count = type.leaf_count = 1;
  }
  return types_.emplace_back(std::move(type));
}

const Type* Types::array(const Type* element, int64_t count) {
  const Type*& type = arrays_[{element->id, count}];
  if (type) return type;
  std::string name = element->name;
  name.insert(std::min(name.find('['), name.size()), "[" + std::to_string(count) + "]");
  return type = &add({.kind = TypeKind::Array,
                      .name = std::move(name),
                      .element = element,
                      .count = count,
                      .bytes = element->bytes * count,
                      .alignment = element->alignment,
                      .scalar_count = element->scalar_count * count,
                      .leaf_count = element->leaf_count,
                      .depth = element->depth + 1,
                      .has_array = true,
                      .has_initializers = element->has_initializers});
}

const Type* Types::tile(const Type* element, const ir::Shape& shape) {
  const Type*& type = tiles_[{element->id, shape}];
  if (type) return type;
  std::string name = "tile<" + element->name;
  for (const int extent : shape) name += ", " + std::to_string(extent);
  Type made{.kind = TypeKind::Tile,
            .name = name + ">",
            .element = element,
            .shape = shape,
            .template_name = "tile"};
  for (const Field& field : element->fields) made.add_field({field.name, tile(field.type, shape)});
  for (int64_t i = 0; i < element->count; i++) made.add_field({"", tile(element->element, shape)});
  made.bytes = element->bytes * ir::element_count(shape);
  made.alignment = element->alignment;
  made.scalar_count = made.leaf_count = element->scalar_count;
  made.has_tile = true;
  return type = &add(std::move(made));
}

void for_each_leaf(const Type& type, const LeafVisitor& visit, const std::string& name, int64_t offset) {
  if (type.scalar_count == 0) return;
  if (type.is_leaf()) visit({name, type.leaf_scalar(), offset}, type.shape);
  for (int64_t i = 0; i < type.count; i++)
    for_each_leaf(*type.element, visit, name + "[" + std::to_string(i) + "]",
                  offset + i * type.element->bytes);
  for (const Field& field : type.fields)
    for_each_leaf(*field.type, visit, name + (name.empty() ? "" : ".") + std::string(field.name),
                  offset + field.offset);
}

std::vector<ir::Field> scalar_fields(const Type& type) {
  std::vector<ir::Field> fields;
  for_each_leaf(type, [&](const ir::Field& field, const ir::Shape&) { fields.push_back(field); });
  return fields;
}

ir::Type promoted(ir::Type type) {
  return !ir::is_float(type) && ir::size_of(type) < 4 ? ir::Type::I32 : type;
}

ir::Type common_type(ir::Type left, ir::Type right) {
  // The enumerators stand in the order of conversion rank.
  const ir::Type wider = std::max(promoted(left), promoted(right));
  return wider == ir::Type::BF16 && std::min(left, right) == ir::Type::F16 ? ir::Type::F32 : wider;
}

}  // namespace safecuda::frontend

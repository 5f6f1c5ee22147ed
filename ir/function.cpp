#include "ir/function.h"

#include <fmt/format.h>

namespace safecuda::ir {

std::optional<Scalar> constant_of(const Function& function, OpId value) {
  const Op& op = function[value];
  if (op.kind != OpKind::Const) return std::nullopt;
  return Scalar{op.type, op.info<Bits>()};
}

std::optional<Wide> constant_integer(const Function& function, OpId value) {
  const std::optional<Scalar> scalar = constant_of(function, value);
  if (!scalar || is_float(scalar->type)) return std::nullopt;
  return integer_value(*scalar);
}

std::string_view table_of(const Function& function, OpId array) {
  const Op& storage = function[array_parts(function[array]).storage];
  return storage.kind == OpKind::Local ? storage.info<StorageInfo>().table : std::string_view{};
}

std::optional<Scalar> table_element(const Function& function, OpId array, std::span<const Bits> coordinates) {
  const auto& info = function[array].info<ArrayInfo>();
  const ArrayParts parts = array_parts(function[array]);
  Bits offset = info.offset;
  for (size_t d = 0; d < coordinates.size(); d++) {
    if (coordinates[d] >= function[parts.extents[d]].info<Bits>()) return std::nullopt;
    offset += coordinates[d] * function[parts.strides[d]].info<Bits>();
  }
  return load_scalar(info.element, &table_of(function, array).at(offset));
}

void walk(const Function& function, const Region& region, const std::function<void(OpId)>& visit) {
  for (const OpId id : region) {
    visit(id);
    for (const Region& inner : function[id].regions) walk(function, inner, visit);
  }
}

std::string format_message(const Message& message, std::span<const Wide> shown) {
  std::string text;
  for (size_t i = 0; i < message.size(); i++) {
    text += message[i];
    if (i < shown.size()) text += fmt::to_string(shown[i]);
  }
  return text;
}

std::string message_of(const Function& function, const Op& obligation,
                       const std::function<Bits(OpId)>& bits_of) {
  const ObligationParts parts = obligation_parts(obligation);
  const auto number = [&](OpId id) { return integer_value({function[id].type, bits_of(id)}); };
  return format_message(parts.message, mapped(parts.shown, number));
}

}  // namespace safecuda::ir

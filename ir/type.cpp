#include "ir/type.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace safecuda::ir {

constexpr auto kTypeNames = std::to_array<std::string_view>({
#define TYPE(kind, name, bytes) name,
#include "ir/types.def"
});

std::string_view name_of(Type type) { return kTypeNames.at(static_cast<size_t>(type)); }

Type type_named(std::string_view name) {
  const auto* found = std::ranges::find(kTypeNames, name);
  return found == kTypeNames.end() ? Type::Void : static_cast<Type>(found - kTypeNames.begin());
}

Scalar integer_scalar(Type type, Wide value) {
  if (type == Type::Bool) return {type, value != 0 ? Bits{1} : Bits{0}};
  return {type, extend(static_cast<Bits>(value), width_of(type), is_signed_integer(type))};
}

Wide integer_value(Scalar scalar) {
  return scalar.type == Type::U64 ? Wide{scalar.bits} : Wide{static_cast<int64_t>(scalar.bits)};
}

static_assert(std::endian::native == std::endian::little, "a value is the first bytes of its Bits");

Scalar load_scalar(Type type, const void* from) {
  Bits bits = 0;
  std::memcpy(&bits, from, size_of(type));
  return is_float(type) ? Scalar{type, bits} : integer_scalar(type, bits);
}

void store_scalar(Scalar scalar, void* to) { std::memcpy(to, &scalar.bits, size_of(scalar.type)); }

}  // namespace safecuda::ir

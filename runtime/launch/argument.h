// What a caller gives for one parameter of an entry point. It borrows all that it points to, until the call
// to `launch` returns; an array's memory must last until the device is done with it.
#pragma once

#include <optional>
#include <span>

#include "ir/evaluate/primitive.h"
#include "ir/plan.h"

namespace safecuda::runtime {

// Where memory lives: a GPU's number, or one of these.
inline constexpr int kHostMemory = -1;
inline constexpr int kUnknownMemory = -2;  // The queue finds out, and checks the allocation's bounds too.
inline constexpr int kManagedMemory = -3;  // Every GPU can reach it.

class Frozen;

struct Argument {
  enum class Kind : uint8_t {
    Missing,  // An integer parameter is then inferred from the arrays.
    Number,   // `number`, of any type. It is converted, and refused if an integer would change.
    Bytes,    // A scalar or a struct as C lays it out: `bytes` bytes at `data`.
    Array,    // `data`, `element`, `shape` and `strides`.
    Buffer,   // `bytes` bytes at `data`, which are taken to have the declared type, extents and strides.
    // An array that is yet to be allocated, for Launcher::measure: its `element` and `shape`, or Void and as
    // many of its first extents as are known.
    Shape,
  };

  Kind kind = Kind::Missing;
  ir::Scalar number{};
  void* data = nullptr;
  int64_t bytes = 0;

  // An array of structs is Void, with elements of `bytes` bytes. It may instead have one more dimension,
  // which spans a struct, and either the type that all the fields share or U8.
  ir::Type element = ir::Type::Void;
  std::span<const int64_t> shape{};
  std::span<const int64_t> strides{};  // In elements. Empty means row-major.
  bool read_only = false;
  int memory = kUnknownMemory;
  Frozen* frozen = nullptr;  // The copy that `data` points into, if it is one.

  static Argument of(ir::Scalar number) { return {.kind = Kind::Number, .number = number}; }
  static Argument of_bytes(std::span<char> bytes) {
    return {.kind = Kind::Bytes, .data = bytes.data(), .bytes = std::ssize(bytes)};
  }
};

inline bool is_struct(const ir::Parameter& parameter) {
  return parameter.fields.size() != 1 || !parameter.fields[0].name.empty();
}

// Nothing if an integer would change, or a finite number would stop being one. Floats round.
std::optional<ir::Scalar> convert_checked(ir::Scalar number, ir::Type type);

}  // namespace safecuda::runtime

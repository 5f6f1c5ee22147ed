// The launch plan: what an entry point asks of its arguments. The checker assumes it, and the launcher
// enforces it. Its expressions are values of the function's setup region.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "ir/attributes.h"

namespace safecuda::ir {

inline constexpr int64_t kMaxArrayBytes = int64_t{1} << 40;
inline constexpr int64_t kMaxBlocks = (int64_t{1} << 31) - 1;
inline constexpr int64_t kMaxChosenBlocks = 65536;

// An I64 value of the setup region, with its source text for messages.
struct Expression {
  OpId value;
  std::string text;
};

// One scalar of a parameter or of its elements.
struct Field {
  std::string name;  // Empty unless it is a struct's: "x", "corner.y", "v[2]".
  Type type = Type::Void;
  int64_t offset = 0;
};

struct Parameter {
  std::string name;
  Span span;
  std::string type_name;  // Of the scalar or the element, as a user would write it.
  int64_t element_bytes = 0;
  int64_t alignment = 0;
  std::vector<Field> fields;

  // Arrays only. Extents and strides are not negative, an array spans at most kMaxArrayBytes, and a
  // writable one overlaps neither another nor itself.
  std::vector<Expression> extents{};
  std::vector<Expression> strides{};  // In elements. Empty means row-major.
  bool writable = false;

  bool is_lambda = false;  // Its fields are what a host function's lambda captured.

  bool is_array() const { return !extents.empty(); }
};

enum class FactKind : uint8_t {
  Ascending,  // a[i] <= a[j] wherever i <= j, in one dimension.
  Distinct,   // No value of 0 or more occurs twice.
  Within,     // low <= x < high for every element.
};

constexpr std::string_view name_of(FactKind kind) {
  return std::array{"ascending", "distinct", "within"}.at(static_cast<size_t>(kind));
}

// What the launcher tests of the elements of a const array of integers, as mathematical numbers.
struct ArrayFact {
  FactKind kind = FactKind::Ascending;
  int parameter = 0;
  std::vector<Expression> bounds{};  // Two for Within, and else none.
  std::string text{};
  Span span{};
  int owner_axes = 0;  // In a Definition, so many leading axes tell apart arrays, each of which has the fact.

  OpId low() const { return bounds.at(0).value; }
  OpId high() const { return bounds.at(1).value; }
};

// What TMA needs to know of an array parameter. The launcher encodes it, or else runs the general variant.
struct TensorMap {
  OpId array;            // An Array of the setup, over a Buffer.
  std::vector<int> box;  // What one instruction moves: a size for each dimension, outermost first.
  int swizzle = 0;       // As in ArrayInfo.
  bool adds = false;     // Floats are added to the array through it.

  bool operator==(const TensorMap&) const = default;
};

// Why lowering did not give a tile's access a faster way.
struct Shortfall {
  Span span;
  std::string reason;
  std::string fix{};
  bool is_costly = false;  // It leaves a loop of products waiting for memory.
};

struct Plan {
  std::vector<Parameter> parameters;
  std::vector<ArrayFact> facts;

  // `block == (x, y, z)`: one to three extents, not negative, with a product of at most kMaxBlocks.
  std::vector<Expression> grid;
  // With no `grid`, the launcher picks a multiple of `block_multiple` from `min_blocks` to kMaxChosenBlocks.
  int min_blocks = 1;
  int block_multiple = 1;

  int threads = 256;  // For a Definition, the most that it admits.
  std::optional<int> max_registers;
  int cluster_size = 1;
  bool cooperative = false;  // It has a grid barrier, which owns the first kGridBarrierBytes of the state.
  int64_t state_bytes = 0;   // Global memory that the launcher zeroes for each launch.
  // Set by ir/memory/shared_memory.h: the language's sum for one block, and the bytes that the layout takes.
  int64_t budgeted_shared_bytes = 0;
  int64_t shared_bytes = 0;

  // Lowering sets the rest.
  std::vector<TensorMap> tensor_maps{};
  int reserved_barriers = 0;  // Named barriers that Machine operations use.
  std::vector<Shortfall> shortfalls{};
};

inline constexpr int64_t kGridBarrierBytes = 16;

}  // namespace safecuda::ir

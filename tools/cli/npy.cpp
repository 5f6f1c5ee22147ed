#include "tools/cli/npy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <regex>
#include <sstream>

#include "base/error.h"

namespace safecuda::cli {
namespace {

using ir::Type;

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kHeaderAlignment = 64;
constexpr size_t kMaxHeaderBytes = 10000;  // As in NumPy.

constexpr std::array kTypes = {Type::Bool, Type::I8,  Type::U8,  Type::I16, Type::U16, Type::I32,
                               Type::U32,  Type::I64, Type::U64, Type::F16, Type::F32, Type::F64};

// "f4", for one of those.
std::string code_of(Type type) {
  const char integer = ir::is_signed_integer(type) ? 'i' : 'u';
  return fmt::format("{}{}",
                     type == Type::Bool   ? 'b'
                     : ir::is_float(type) ? 'f'
                                          : integer,
                     ir::size_of(type));
}

// The header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }
// This gives the group in the pattern of one value.
std::string value_in(const std::string& header, std::string_view key, std::string_view pattern) {
  std::smatch match;
  if (!std::regex_search(header, match, std::regex(fmt::format(R"(['"]{}['"]\s*:\s*{})", key, pattern))))
    throw UsageError(fmt::format("its header is malformed: it has no proper '{}'", key));
  return match[1];
}

std::vector<int64_t> shape_in(const std::string& header) {
  std::istringstream extents(value_in(header, "shape", R"(\(((?:\s*\d{1,18}L?\s*(?:,|(?=\))))*)\s*\))"));
  std::vector<int64_t> shape;
  for (std::string extent; std::getline(extents, extent, ',');) shape.push_back(std::stoll(extent));
  if (shape.size() > kMaxRank) throw UsageError(fmt::format("it has more than {} dimensions", kMaxRank));
  return shape;
}

// Leaves `file` at the data.
std::string_view take_header(std::string_view& file) {
  const auto take = [&](size_t count) {
    if (file.size() < count) throw UsageError("it ends inside its header");
    const std::string_view taken = file.substr(0, count);
    file.remove_prefix(count);
    return taken;
  };
  if (file.starts_with("PK")) throw UsageError("it is a .npz archive: save one array with numpy.save");
  if (!file.starts_with(kMagic)) throw UsageError("it is not a .npy file");
  const int version = static_cast<unsigned char>(take(kMagic.size() + 2)[kMagic.size()]);
  if (version < 1 || version > 3)
    throw UsageError(fmt::format("its format version, {}, is unknown", version));
  const std::string_view length_bytes = take(version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  if (length > kMaxHeaderBytes)
    throw UsageError(fmt::format("its header has more than {} bytes", kMaxHeaderBytes));
  return take(length);
}

Type type_of(std::string_view descr, Type untyped) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  if (untyped != Type::Void && code == fmt::format("V{}", ir::size_of(untyped))) return untyped;
  if (const auto* found = std::ranges::find(kTypes, code, code_of); found != kTypes.end()) return *found;
  throw UsageError(
      fmt::format("its elements have the type '{}', which is not a bool, an integer or a float", descr));
}

void check_size(const HostArray& array, size_t data_bytes) {
  ir::Wide needed = ir::size_of(array.element);
  for (const int64_t extent : array.shape) needed = std::min<ir::Wide>(needed * extent, INT64_MAX);
  if (needed != static_cast<int64_t>(data_bytes)) {
    throw UsageError(
        fmt::format("its shape {} needs {} bytes of data, but it has {}", array.shape, needed, data_bytes));
  }
}

std::string from_fortran_order(std::string_view data, const HostArray& array) {
  if (data.empty()) return {};
  std::vector<runtime::Dimension> dimensions;
  int64_t stride = 1;
  for (const int64_t extent : array.shape) {
    dimensions.push_back({extent, stride});
    stride *= extent;
  }
  return gather(data, {dimensions, ir::size_of(array.element)});
}

}  // namespace

HostArray parse_npy(std::string_view file, Type untyped) {
  const std::string header(take_header(file));
  if (value_in(header, "descr", "(.)") == "[")
    throw UsageError("it holds records: save a plain array whose last dimension spans one struct");
  const std::string descr = value_in(header, "descr", R"(['"]([ -~]*?)['"])");
  const bool fortran_order = value_in(header, "fortran_order", "(True|False)") == "True";
  HostArray array{type_of(descr, untyped), shape_in(header)};
  check_size(array, file.size());
  array.bytes = fortran_order ? from_fortran_order(file, array) : std::string(file);
  if (descr.starts_with('>')) {
    const int size = ir::size_of(array.element);
    for (auto at = array.bytes.begin(); at != array.bytes.end(); at += size) std::reverse(at, at + size);
  }
  return array;
}

bool numpy_has(Type type) { return std::ranges::count(kTypes, type) != 0; }

std::string format_npy(const HostArray& array) {
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   ir::size_of(array.element) == 1 ? '|' : '<', code_of(array.element),
                                   fmt::join(array.shape, ", "), array.shape.size() == 1 ? "," : "");
  const std::string start = std::string(kMagic) + '\1' + '\0';
  while ((start.size() + 2 + header.size() + 1) % kHeaderAlignment != 0) header += ' ';
  header += '\n';
  return start + static_cast<char>(header.size()) + static_cast<char>(header.size() >> 8) + header +
         array.bytes;
}

}  // namespace safecuda::cli

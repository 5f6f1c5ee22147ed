#include "tools/cli/npy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "base/error.h"

namespace safecuda::cli {
namespace {

using ir::Type;

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kHeaderAlignment = 64;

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

struct Header {
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<std::vector<int64_t>> shape;
};

// The header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    Header header;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        if (accept("["))
          throw UsageError("it holds records: save a plain array whose last dimension spans one struct");
        header.descr = string();
      } else if (key == "fortran_order") {
        header.fortran_order = boolean();
      } else if (key == "shape") {
        header.shape = tuple();
      } else {
        fail();
      }
      accept(",");
    }
    return header;
  }

  [[noreturn]] static void fail() { throw UsageError("its header is malformed"); }

 private:
  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail();
  }

  std::string_view string() {
    const size_t end = accept("'")    ? rest_.find('\'')
                       : accept("\"") ? rest_.find('"')
                                      : std::string_view::npos;
    if (end == std::string_view::npos) fail();
    const std::string_view text = rest_.substr(0, end);
    if (!std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; })) fail();
    rest_.remove_prefix(end + 1);
    return text;
  }

  bool boolean() {
    if (accept("True")) return true;
    expect("False");
    return false;
  }

  std::vector<int64_t> tuple() {
    std::vector<int64_t> numbers;
    expect("(");
    while (!accept(")")) {
      int64_t& number = numbers.emplace_back();
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
      if (error != std::errc() || number < 0 || numbers.size() > kMaxRank) fail();
      rest_.remove_prefix(end - rest_.data());
      accept("L");
      accept(",");
    }
    return numbers;
  }

  std::string_view rest_;
};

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
  const auto [descr, fortran_order, shape] = HeaderParser(take_header(file)).parse();
  if (!descr || !fortran_order || !shape) HeaderParser::fail();
  HostArray array{type_of(*descr, untyped), *shape};
  check_size(array, file.size());
  array.bytes = *fortran_order ? from_fortran_order(file, array) : std::string(file);
  if (descr->starts_with('>')) {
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

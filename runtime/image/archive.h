// Turns plain data into bytes and back. A struct's members are found by the compiler, so one that is added to
// the ir cannot be forgotten here.
#pragma once

#include <array>
#include <cstring>
#include <optional>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/io/source.h"

namespace safecuda::runtime {

// 32 hexadecimal digits that tell contents apart, though not against somebody who tries to confuse them.
std::string digest_of(std::string_view bytes);

// An archive is its payload after the format's version and a digest. `unseal` throws UsageError if either is
// off.
std::string seal(std::string_view payload);
std::string_view unseal(std::string_view archive);

namespace archive {

// Calls `visit` with the members of an aggregate, which has as many as the most initialisers that it takes.
template <typename Struct, typename Visit>
void with_members(Struct& value, const Visit& visit) {
  using Plain = std::remove_const_t<Struct>;
  // clang-format off
#define WITH(initialisers, ...) \
  if constexpr (requires { Plain{initialisers}; }) { auto& [__VA_ARGS__] = value; visit(__VA_ARGS__); } else
#define X1 {}
#define X2 {}, {}
#define X4 X2, X2
#define X8 X4, X4
#define OF(...) __VA_ARGS__
  WITH(OF(X8, X8), a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
  WITH(OF(X8, X4, X2, X1), a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  WITH(OF(X8, X4, X2), a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  WITH(OF(X8, X4, X1), a, b, c, d, e, f, g, h, i, j, k, l, m)
  WITH(OF(X8, X4), a, b, c, d, e, f, g, h, i, j, k, l)
  WITH(OF(X8, X2, X1), a, b, c, d, e, f, g, h, i, j, k)
  WITH(OF(X8, X2), a, b, c, d, e, f, g, h, i, j)
  WITH(OF(X8, X1), a, b, c, d, e, f, g, h, i)
  WITH(OF(X8), a, b, c, d, e, f, g, h)
  WITH(OF(X4, X2, X1), a, b, c, d, e, f, g)
  WITH(OF(X4, X2), a, b, c, d, e, f)
  WITH(OF(X4, X1), a, b, c, d, e)
  WITH(OF(X4), a, b, c, d)
  WITH(OF(X2, X1), a, b, c)
  WITH(OF(X2), a, b)
  if constexpr (!std::is_empty_v<Plain>) { auto& [only] = value; visit(only); }
#undef OF
#undef X8
#undef X4
#undef X2
#undef X1
#undef WITH
  // clang-format on
}

template <typename T>
concept Number = std::is_arithmetic_v<T> || std::is_enum_v<T>;

class Writer {
 public:
  const std::string& bytes() const { return bytes_; }

  template <typename T>
  void put(const T& value) {
    if constexpr (Number<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      with_members(value, [&](const auto&... members) { (put(members), ...); });
    }
  }
  void put(const std::string& text) {
    put_count(text.size());
    bytes_ += text;
  }
  void put(const Sources& sources) { put(sources.files()); }
  void put(const SourceFile& file) {
    put(file.name);
    put(file.text);
  }
  template <typename T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  template <typename... T>
  void put(const std::variant<T...>& value) {
    put_count(value.index());
    std::visit([&](const auto& held) { put(held); }, value);
  }
  template <typename T, size_t N>
  void put(const std::array<T, N>& items) {
    for (const T& item : items) put(item);
  }
  template <std::ranges::range Items>  // A vector or a Store.
  void put(const Items& items) {
    put_count(items.size());
    for (const auto& item : items) put(item);
  }

 private:
  void put_count(size_t count) { put(static_cast<uint32_t>(count)); }

  std::string bytes_;
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  template <typename T>
  T take() {
    T value{};
    get(value);
    return value;
  }

 private:
  template <typename T>
  void get(T& value) {
    if constexpr (Number<T>) {
      std::memcpy(&value, take_bytes(sizeof value).data(), sizeof value);
    } else {
      with_members(value, [&](auto&... members) { (get(members), ...); });
    }
  }
  void get(std::string& text) { text = take_bytes(take<uint32_t>()); }
  void get(Sources& sources) {
    for (auto left = take<uint32_t>(); left > 0; left--) {
      auto name = take<std::string>();
      sources.add(std::move(name), take<std::string>());
    }
  }
  template <typename T>
  void get(std::optional<T>& value) {
    value = take<bool>() ? std::optional(take<T>()) : std::nullopt;
  }
  template <typename... T>
  void get(std::variant<T...>& value) {
    auto index = take<uint32_t>();
    ((index-- == 0 ? get(value.template emplace<T>()) : void()), ...);
  }
  template <typename T, size_t N>
  void get(std::array<T, N>& items) {
    for (T& item : items) get(item);
  }
  template <typename T>
  void get(std::vector<T>& items) {
    items.clear();
    for (auto left = take<uint32_t>(); left > 0; left--) items.push_back(take<T>());
  }
  template <typename IdType, typename T>
  void get(Store<IdType, T>& items) {
    for (auto left = take<uint32_t>(); left > 0; left--) items.add(take<T>());
  }

  std::string_view take_bytes(size_t count) {
    if (count > rest_.size()) throw UsageError("the compiled program is cut short");
    rest_.remove_prefix(count);
    return {rest_.data() - count, count};
  }

  std::string_view rest_;
};

}  // namespace archive

template <typename T>
std::string to_archive(const T& value) {
  archive::Writer writer;
  writer.put(value);
  return seal(writer.bytes());
}

// Only the same version of safecuda reads the bytes back. Throws UsageError for any others.
template <typename T>
T from_archive(std::string_view bytes) {
  return archive::Reader(unseal(bytes)).take<T>();
}

}  // namespace safecuda::runtime

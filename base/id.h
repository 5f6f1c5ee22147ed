// Typed indices into flat stores.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <utility>

namespace safecuda {

// An index that cannot be mixed up with one of another Tag. The default value names nothing.
template <typename Tag>
struct Id {
  int32_t index = -1;

  explicit operator bool() const { return index >= 0; }
  auto operator<=>(const Id&) const = default;
};

// Items are only ever added, and references to them stay valid.
template <typename IdType, typename Item>
class Store {
 public:
  IdType add(Item item) {
    items_.push_back(std::move(item));
    return IdType{static_cast<int32_t>(items_.size() - 1)};
  }
  Item& operator[](IdType id) { return items_[id.index]; }
  const Item& operator[](IdType id) const { return items_[id.index]; }
  size_t size() const { return items_.size(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

 private:
  std::deque<Item> items_;
};

}  // namespace safecuda

template <typename Tag>
struct std::hash<safecuda::Id<Tag>> {
  size_t operator()(safecuda::Id<Tag> id) const noexcept { return static_cast<size_t>(id.index); }
};

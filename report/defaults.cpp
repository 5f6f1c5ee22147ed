#include "report/defaults.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <set>
#include <utility>

#include "base/lists.h"
#include "runtime/launch/inference.h"

namespace safecuda::report {
namespace {

using namespace ir;
using runtime::Argument;

// Far more than a cache holds.
constexpr double kArrayBytes = 256 << 20;
constexpr int64_t kMaxSize = int64_t{1} << 26;
constexpr int kRandomTries = 3000;

class Search {
 public:
  Search(const Function& function, std::span<const Argument> arguments)
      : function_(function), arguments_(arguments) {
    std::set<int> sizes = slots_in(function.plan.grid);
    std::set<int> strides;
    for (const Parameter& parameter : parameters_) {
      sizes.merge(slots_in(parameter.extents));
      strides.merge(slots_in(parameter.strides));
    }
    for (size_t i = 0; i < parameters_.size(); i++) {
      if (parameters_[i].is_array()) continue;
      int slot = setup_.first_slot_of_parameter(i);
      if (arguments[i].kind == Argument::Kind::Missing) {
        const bool is_stride =
            !runtime::is_struct(parameters_[i]) && strides.contains(slot) && !sizes.contains(slot);
        (is_stride ? strides_ : open_).push_back(static_cast<int>(i));
        continue;
      }
      for (const Field& field : parameters_[i].fields)
        values_[slot++] =
            ir::load_scalar(field.type, static_cast<const char*>(arguments[i].data) + field.offset).bits;
    }
    inference_.infer(arguments, open_, values_);
    for (const int parameter : open_) {
      int slot = setup_.first_slot_of_parameter(parameter);
      for (const Field& field : parameters_[parameter].fields) {
        knobs_.push_back({slot, field.type, is_integer(field.type) && sizes.contains(slot)});
        slot++;
      }
    }
  }

  std::optional<std::vector<Default>> run() {
    if (!open_.empty() && !find_any()) return std::nullopt;
    grow();
    return mapped(open_, [&](int parameter) { return default_of(parameter); });
  }

 private:
  struct Knob {
    int slot = 0;
    Type type = Type::Void;
    bool is_size = false;
  };

  std::set<int> slots_in(const std::vector<Expression>& expressions) const {
    std::set<int> slots;
    for (const OpId id : runtime::parameters_in(function_, expressions)) slots.insert(setup_.slot_of(id));
    return slots;
  }

  void set(const Knob& knob, double value) {
    values_[knob.slot] =
        is_float(knob.type)
            ? float_scalar(knob.type, value).bits
            : integer_scalar(knob.type, std::min(static_cast<Wide>(value), max_of(knob.type))).bits;
  }

  // The bytes of the largest array that was not given, if the launcher admits the values and they do some
  // work.
  std::optional<double> largest_array() {
    std::vector<int> strides = strides_;
    inference_.infer(arguments_, strides, values_);
    if (setup_.run(values_)) return std::nullopt;
    const auto number = [&](const Expression& expression) {
      return static_cast<double>(static_cast<int64_t>(values_[setup_.slot_of(expression.value)]));
    };
    double blocks = 1;
    for (const Expression& extent : function_.plan.grid) blocks *= std::max(number(extent), 0.0);
    if (blocks == 0 || blocks > kMaxBlocks) return std::nullopt;
    double largest = 0;
    for (size_t i = 0; i < parameters_.size(); i++) {
      const std::span<const int64_t> shape = arguments_[i].shape;
      auto bytes = static_cast<double>(parameters_[i].element_bytes);
      for (size_t d = 0; d < parameters_[i].extents.size(); d++) {
        const double extent = number(parameters_[i].extents[d]);
        if (extent < 0 || (d < shape.size() && extent != static_cast<double>(shape[d]))) return std::nullopt;
        bytes *= extent;
      }
      if (std::ranges::any_of(parameters_[i].strides,
                              [&](const Expression& stride) { return number(stride) < 0; }))
        return std::nullopt;
      if (shape.empty()) largest = std::max(largest, bytes);
    }
    return largest;
  }

  // Equal sizes come first, and then any mixture. Sizes that were given may already make a large array.
  bool find_any() {
    for (const double most : {kArrayBytes, static_cast<double>(kMaxArrayBytes)}) {
      for (const double size : {256.0, 1024.0, 64.0, 16.0, 4.0, 1.0}) {
        for (const double other : {1.0, 2.0, 0.5, 32.0, size}) {
          for (const Knob& knob : knobs_) set(knob, knob.is_size ? size : other);
          if (largest_array().value_or(most + 1) <= most) return true;
        }
      }
    }
    std::minstd_rand random;
    for (int i = 0; i < kRandomTries; i++) {
      for (const Knob& knob : knobs_) {
        const double power = std::ldexp(1.0, static_cast<int>(random() % 18) - 1);
        set(knob, random() % 4 == 0 ? static_cast<double>(random() % 12) : power);
      }
      if (largest_array()) return true;
    }
    return false;
  }

  // Doubles one size, or all, unless that is refused or makes an array larger than `most`.
  bool try_doubling(const Knob* only, double most) {
    const std::vector<Bits> before = values_;
    bool fits = true;
    bool doubled = false;
    for (const Knob& knob : knobs_) {
      if (!knob.is_size || (only != nullptr && only != &knob) || values_[knob.slot] == 0) continue;
      values_[knob.slot] *= 2;
      fits &= values_[knob.slot] <= std::min<Wide>(kMaxSize, max_of(knob.type));
      doubled = true;
    }
    if (doubled && fits && largest_array().value_or(most + 1) <= most) return true;
    values_ = before;
    return false;
  }

  void grow() {
    while (try_doubling(nullptr, kArrayBytes)) continue;
    for (bool grew = true; std::exchange(grew, false);) {
      for (const Knob& knob : knobs_) grew |= try_doubling(&knob, kArrayBytes / 2);
    }
  }

  Default default_of(int index) const {
    const Parameter& parameter = parameters_[index];
    Default chosen{static_cast<size_t>(index), std::string(parameter.element_bytes, '\0')};
    std::vector<std::string> fields;
    int slot = setup_.first_slot_of_parameter(index);
    for (const Field& field : parameter.fields) {
      const Scalar value{field.type, values_[slot++]};
      ir::store_scalar(value, &chosen.bytes[field.offset]);
      fields.push_back(to_string(value));
    }
    chosen.text = runtime::is_struct(parameter)
                      ? fmt::format("{} = [{}]", parameter.name, fmt::join(fields, ", "))
                      : fmt::format("{} = {}", parameter.name, fields[0]);
    return chosen;
  }

  const Function& function_;
  std::span<const Argument> arguments_;
  const std::vector<Parameter>& parameters_ = function_.plan.parameters;
  runtime::Setup setup_{function_};
  runtime::Inference inference_{function_, setup_};
  std::vector<Bits> values_ = setup_.initial_values();
  std::vector<int> open_;     // The parameters to choose.
  std::vector<int> strides_;  // Those that pack the arrays.
  std::vector<Knob> knobs_;
};

}  // namespace

std::optional<std::vector<Default>> choose_defaults(const Function& function,
                                                    std::span<const Argument> arguments) {
  return Search(function, arguments).run();
}

}  // namespace safecuda::report

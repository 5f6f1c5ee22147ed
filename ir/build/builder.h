// Appends operations to a region, folding primitives whose operands are constants.
#pragma once

#include <functional>
#include <map>

#include "ir/function.h"

namespace safecuda::ir {

// Each constant once, for its owner to put where all of the function sees it.
struct ConstantPool {
  Region constants;
  std::map<std::pair<Type, Bits>, OpId> ids;
};

class Builder {
 public:
  using Fill = std::function<void()>;

  // With no pool, a constant is appended where it is asked for.
  Builder(Function& function, Region& region, Span span = {}, ConstantPool* pool = nullptr)
      : function_(&function), region_(&region), span_(span), pool_(pool) {}
  Builder(const Builder&) = default;
  Builder& operator=(const Builder&) = default;
  virtual ~Builder() = default;

  Function& function() const { return *function_; }
  Op& operator[](OpId id) const { return (*function_)[id]; }
  Region& region() const { return *region_; }

  // The place given to the operations that follow.
  Span span() const { return span_; }
  Builder& at(Span span) {
    span_ = span;
    return *this;
  }

  // Appends an operation as it is, with empty regions.
  OpId add(OpKind kind, Type type = Type::Void, std::vector<OpId> operands = {}, Attribute attribute = {});
  // The same, for a Box, a tile or a tile's variable.
  OpId shaped(OpKind kind, Type type, Shape shape, std::vector<OpId> operands = {}, Attribute attribute = {});

  virtual OpId constant(Scalar value);
  OpId integer(Type type, Wide value) { return constant(integer_scalar(type, value)); }
  OpId i32(Wide value) { return integer(Type::I32, value); }
  OpId i64(Wide value) { return integer(Type::I64, value); }
  OpId boolean(bool value) { return integer(Type::Bool, value ? 1 : 0); }
  OpId zero(Type type) { return constant({type, 0}); }
  OpId zeros(Type type, const Shape& shape);  // A tile, or with no shape a constant.
  OpId zero_like(OpId value) { return zeros((*this)[value].type, (*this)[value].shape); }
  std::optional<Scalar> constant_of(OpId value) const { return ir::constant_of(*function_, value); }
  std::optional<Wide> integer_of(OpId value) const { return constant_integer(*function_, value); }

  // These may give an existing value or a constant.
  virtual OpId primitive(OpKind kind, Type type, std::vector<OpId> operands, Attribute attribute = {});
  OpId binary(OpKind kind, OpId left, OpId right);
  OpId binary(OpKind kind, OpId left, Wide right) {
    return binary(kind, left, integer((*this)[left].type, right));
  }
  OpId convert(OpId value, Type type);  // To Bool, it compares with zero.
  OpId plus(OpId left, OpId right) { return binary(OpKind::Add, left, right); }
  OpId plus(OpId left, Wide right) { return binary(OpKind::Add, left, right); }
  OpId times(OpId left, Wide right) { return binary(OpKind::Mul, left, right); }
  OpId equals(OpId left, Wide right) { return binary(OpKind::Eq, left, right); }
  OpId both(OpId left, OpId right) { return binary(OpKind::And, left, right); }
  OpId either(OpId left, OpId right) { return binary(OpKind::Or, left, right); }
  OpId negation(OpId condition) { return primitive(OpKind::Not, Type::Bool, {condition}); }
  OpId select(OpId condition, OpId then, OpId otherwise);

  OpId variable(std::string name, OpId initial);
  OpId get(OpId variable);
  void set(OpId variable, OpId value) { add(OpKind::Set, Type::Void, {variable, value}); }
  void exit(OpId target) { add(OpKind::Exit, Type::Void, {}, ExitInfo{target}); }

  // Appends an If.
  void branch(OpId condition, const Fill& then, const Fill& otherwise = [] {});
  // The same, but of a constant it writes just the side that runs.
  void when(OpId condition, const Fill& then, const Fill& otherwise = [] {});

  // Appends to the end of another region while `fill` runs.
  virtual void within(Region& region, const Fill& fill);
  void within(OpId owner, size_t region, const Fill& fill) { within((*this)[owner].regions[region], fill); }
  void within(OpId owner, const Fill& fill) { within(owner, 0, fill); }
  // Code can be made in a region of its own, and appended where it turns out to belong.
  Region collect(const Fill& fill);
  void append(const Region& code) { region_->insert(region_->end(), code.begin(), code.end()); }

 private:
  OpId deciding_operand(OpKind kind, Type type, const std::vector<OpId>& operands) const;

  Function* function_;
  Region* region_;
  Span span_;
  ConstantPool* pool_;
};

}  // namespace safecuda::ir

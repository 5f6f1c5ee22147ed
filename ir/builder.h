// Appends operations to a region, folding primitives whose operands are constants.
#pragma once

#include <functional>

#include "ir/function.h"

namespace safecuda::ir {

class Builder {
 public:
  Builder(Function& function, Region& region) : function_(&function), region_(&region) {}

  Function& function() const { return *function_; }

  // The place given to the operations that follow.
  Span span() const { return span_; }
  void set_span(Span span) { span_ = span; }

  // Appends an operation as it is, with empty regions.
  OpId add(OpKind kind, Type type, std::vector<OpId> operands = {}, Attribute attribute = {});

  // The same, for a Box, a tile or a tile's variable.
  OpId shaped(OpKind kind, Type type, Shape shape, std::vector<OpId> operands = {}, Attribute attribute = {});

  OpId constant(Scalar value);
  OpId integer(Type type, Wide value);
  OpId boolean(bool value) { return integer(Type::Bool, value ? 1 : 0); }

  // These may give an existing value or a constant.
  OpId primitive(OpKind kind, Type type, std::vector<OpId> operands, Attribute attribute = {});
  OpId binary(OpKind kind, OpId left, OpId right);
  OpId convert(OpId value, Type type);

  // Appends to the end of another region while `fill` runs.
  void within(Region& region, const std::function<void()>& fill);
  void within(OpId owner, size_t region, const std::function<void()>& fill) {
    within((*function_)[owner].regions[region], fill);
  }

 private:
  OpId without_neutral_operand(OpKind kind, Type type, const std::vector<OpId>& operands) const;

  Function* function_;
  Region* region_;
  Span span_;
};

}  // namespace safecuda::ir

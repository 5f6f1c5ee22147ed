// Runs one thread's scalar code directly: control, variables and primitives. A constant expression and a host
// function each add their own memory and obligations.
#pragma once

#include "ir/function.h"

namespace safecuda::ir {

class Interpreter {
 public:
  explicit Interpreter(const Function& function) : function_(function) {}
  virtual ~Interpreter() = default;

  // Gives the target of the Exit that left the region, if one did.
  OpId run(const Region& region);

  Scalar scalar(OpId id) { return {function_[id].type, value(id)}; }
  Wide integer(OpId id) { return integer_value(scalar(id)); }

 protected:
  // Where values are kept. A variable's is under its Var.
  virtual Bits value(OpId id) = 0;
  virtual void define(OpId id, Bits bits) = 0;
  // Any operation that this class does not know.
  virtual void perform(OpId id) = 0;

  virtual void before_step(OpId /*id*/) {}
  virtual void before_trip(OpId /*loop*/) {}
  virtual void after(const Region& /*region*/) {}

  OpId step(OpId id);
  std::string message_of(const Op& obligation);

  const Function& function_;

 private:
  OpId run_control(OpId id);
  OpId run_counted(OpId id);
};

}  // namespace safecuda::ir

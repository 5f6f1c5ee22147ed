// The function that the front end is writing. Each constant exists once, at the start of the setup, so it is
// visible everywhere.
#pragma once

#include "ir/build/builder.h"

namespace safecuda::frontend {

using ir::OpId;
using ir::OpKind;
using ir::Region;

struct Draft {
  ir::Function drafted;
  ir::ConstantPool pool;
};

class Emitter : Draft, public ir::Builder {
 public:
  Emitter() : Builder(drafted, drafted.body, {}, &pool) {}
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;

  ir::Function finish();

  Emitter& at(Span span) {
    Builder::at(span);
    return *this;
  }

  void gap();
  // As `primitive`, but a signed or narrowed constant that wraps stays an operation, for the checker to see.
  OpId unless_it_wraps(OpKind kind, ir::Type type, std::vector<OpId> operands, ir::Attribute attribute = {});
  // Whether running the code where it is not needed changes nothing.
  bool is_speculable(const Region& code) const;
};

}  // namespace safecuda::frontend

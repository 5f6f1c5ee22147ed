// The storage of one run of a host function: its parameters' arrays, its scratch, and its own local arrays.
#pragma once

#include <map>

#include "runtime/launch/known_facts.h"

namespace safecuda::runtime {

// What the parts of that run share.
struct HostCall {
  const Entry& host;
  std::span<const Argument> arguments;
  const Binding& binding;
  Queue& queue;
  std::vector<ir::Bits> values;  // By operation.
  KnownFacts known;
  bool has_required_facts = false;

  // Sees that the call fails if a fact of the host function's is false.
  void require_facts();
  // Before any other failure. A proof may rest on a fact through a read that is not made, so the host tests
  // even proved conditions, and a false fact may be why one fails.
  void fail_if_a_fact_is_false();

  int64_t number(ir::OpId value) const { return static_cast<int64_t>(values[value.index]); }
  [[noreturn]] void refuse(Span span, const std::string& reason) const {
    host.launcher().refuse(span, reason, &binding);
  }
  [[noreturn]] void fail_check(Span span, std::string_view message) const;
};

class HostMemory {
 public:
  explicit HostMemory(HostCall& call) : call_(call), function_(call.host.function()) {}

  // Takes a Buffer, a Local, a Scratch or an Array.
  void declare(ir::OpId id);
  void release(ir::OpId scratch) { storage_.erase(scratch); }

  // Of one element. Gives what a read finds.
  ir::Bits access(const ir::Op& op);
  // `numbers` are the argument's extents and then its strides, and must outlive the result.
  Argument array_argument(const ir::Op& launch, const ir::Parameter& parameter,
                          const ir::LaunchArgument& given, std::span<const int64_t> numbers) const;

 private:
  struct Storage {
    std::byte* data = nullptr;
    int64_t bytes = 0;
    bool read_only = false;
    Queue::Memory scratch{};
    std::vector<std::byte> local{};

    bool holds(int64_t offset, const ArrayLayout& layout) const;
  };

  Storage allocate(const ir::Op& scratch) const;
  void check_fits(const ir::Op& array) const;
  std::byte* address_of(const ir::Op& access, const ir::AccessParts& parts) const;
  [[noreturn]] void refuse_size(const ir::Op& op, std::string_view name) const;

  HostCall& call_;
  const ir::Function& function_;
  std::map<ir::OpId, Storage> storage_;
};

}  // namespace safecuda::runtime

// Builds lowered kernels by hand.
#pragma once

#include "ir/nvidia/machine.h"
#include "tests/emulator/kernel.h"

namespace safecuda::emulator {

using Values = std::vector<OpId>;
using enum ir::Instruction;

class MachineKernel : public Kernel {
 protected:
  MachineKernel() { kernel.stage = ir::Stage::Lowered; }

  // Each lies after the last, aligned for any swizzle.
  OpId storage(const std::string& name, int bytes) {
    const ir::StorageInfo info{.name = name, .bytes = bytes, .offset = kernel.plan.shared_bytes};
    kernel.plan.shared_bytes += int64_t{(bytes + 1023) / 1024} * 1024;
    return builder.add(OpKind::Shared, Type::Void, {}, info);
  }
  OpId view(OpId storage, Type type, int size) {
    return builder.add(
        OpKind::Array, Type::Void,
        {storage, builder.integer(Type::I64, size), builder.integer(Type::I64, ir::size_of(type))},
        ir::ArrayInfo{"view", type, 1});
  }
  // A parameter of `int`, in the setup as tensor maps need, which holds 1, 2, 3 and so on.
  OpId matrix(int rows, int columns) {
    OpId result;
    builder.within(kernel.setup, [&] {
      const OpId buffer = kernel[global("matrix", rows * columns)].operands[0];
      Values operands = {buffer};
      for (const int size : {rows, columns, 4 * columns, 4})
        operands.push_back(builder.integer(Type::I64, size));
      result = builder.add(OpKind::Array, Type::Void, operands, ir::ArrayInfo{"matrix", Type::I32, 2});
    });
    for (int i = 0; i < rows * columns; i++) memory.back()[i] = i + 1;
    return result;
  }

  Values machine(ir::MachineInfo info, Values operands = {}) {
    return ir::add_instruction(builder, info, std::move(operands));
  }
  Values element(OpId array, OpId index) {
    return {array, builder.boolean(true), builder.convert(index, Type::I64)};
  }
  static Values joined(Values first, const Values& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
  }
  OpId plus(OpId left, OpId right) { return builder.binary(OpKind::Add, left, right); }
  OpId times(OpId value, int factor) { return apply(OpKind::Mul, value, factor); }
  void in_first_thread(const Body& body) { when(is(thread, 0), body); }
  // Thread t's values go to the elements from t times their number.
  void save(OpId array, const Values& values) {
    for (int i = 0; i < std::ssize(values); i++) {
      store(array, apply(OpKind::Add, times(thread, static_cast<int>(values.size())), i),
            builder.convert(values[i], Type::I32));
    }
  }

  // The first fault's message with its notes, or nothing.
  std::string first_fault() {
    if (run().empty()) return "";
    std::string text = faults[0].message;
    for (const Note& note : faults[0].notes) text += "\n" + note.message;
    return text;
  }
  void expect_fault(const std::string& part) {
    const std::string message = first_fault();
    if (part.empty()) {
      EXPECT_EQ(message, "");
    } else {
      EXPECT_PRED_FORMAT2(testing::IsSubstring, part, message);
    }
  }
};

// What a kernel does wrong, and a part of the fault that it must then give.
struct Flaw {
  std::string name;
  std::string fault;
};
inline void PrintTo(const Flaw& flaw, std::ostream* out) { *out << flaw.name; }

class FlawedKernel : public MachineKernel, public testing::WithParamInterface<Flaw> {
 protected:
  static bool has(std::string_view flaw) { return GetParam().name == flaw; }
  static bool is_sound() { return GetParam().fault.empty(); }
  void SetUp() override { settings.finish = has("early") ? Finish::Early : Finish::Late; }
};

}  // namespace safecuda::emulator

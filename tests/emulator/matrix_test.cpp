// Wide accesses and the tensor cores.
#include <cstring>

#include "ir/evaluate/primitive.h"
#include "tests/emulator/machine_kernel.h"

namespace safecuda::emulator {
namespace {

TEST_F(MachineKernel, PackPutsTheFirstValueLowest) {
  begin(1, 1);
  const OpId word = machine({Pack}, {builder.integer(Type::I16, -2), builder.integer(Type::I16, 3)})[0];
  save(global("out", 5), joined({word}, machine({.instruction = Unpack, .element = Type::I8}, {word})));
  EXPECT_EQ(run(), Kinds{});
  EXPECT_EQ(memory[0], (std::vector{0x3fffe, -2, -1, 3, 0}));
}

TEST_F(MachineKernel, ArraysOfDifferentTypesShareTheBytesOfAPart) {
  begin(1, 1);
  const OpId whole = storage("s", 64);
  const OpId part = builder.add(OpKind::Part, Type::Void, {whole, number(16)});
  machine({StoreWide, 2},
          joined(element(view(part, Type::I32, 4), number(2)), {number(0x20001), number(0x40003)}));
  save(global("out", 4), machine({LoadWide, 4}, element(view(whole, Type::I16, 32), number(12))));
  EXPECT_EQ(run(), Kinds{});
  EXPECT_EQ(memory[0], (std::vector{1, 2, 3, 4}));
}

TEST_F(MachineKernel, APartMustKeepItsElementsAligned) {
  begin(1, 1);
  store(view(builder.add(OpKind::Part, Type::Void, {storage("s", 64), number(2)}), Type::I32, 4), thread,
        thread);
  expect_fault("not aligned to 4");
}

TEST_F(MachineKernel, AWideAccessRacesInAnyOfItsBytes) {
  begin(1, 2);
  const OpId array = shared("s", 4);
  in_first_thread([&] { machine({StoreWide, 4}, joined(element(array, number(0)), Values(4, thread))); });
  when(is(thread, 1), [&] { load(array, number(3)); });
  EXPECT_EQ(run(), Kinds{FaultKind::Race});
}

TEST_F(MachineKernel, AWideAccessMustBeAlignedAndWithinItsArray) {
  begin(1, 1);
  const OpId array = global("a", 6);
  machine({LoadWide, 2}, element(array, number(1)));
  machine({LoadWide, 4}, element(array, number(4)));
  EXPECT_EQ(run(), (Kinds{FaultKind::Misuse, FaultKind::OutOfBounds}));
}

TEST_F(MachineKernel, AWarpMustReachItsInstructionWhole) {
  begin(1, 32);
  const OpId rows = storage("s", 128);
  when(apply(OpKind::Lt, thread, 16), [&] { machine({LoadMatrix, 1}, {rows, number(0)}); });
  expect_fault("only 16 of the 32 threads that perform `load_matrix`");
}

TEST_F(MachineKernel, MatricesAreStoredByRowsAndLoadedTransposed) {
  begin(1, 32);
  const OpId rows = storage("s", 128);
  const auto half = [&](int e) {
    return builder.convert(apply(OpKind::Add, times(thread, 2), e), Type::I16);
  };
  machine({StoreMatrix, 1}, {rows, times(thread, 16), machine({Pack}, {half(0), half(1)})[0]});
  sync();
  const Values word =
      machine({.instruction = LoadMatrix, .count = 1, .transposed = true}, {rows, times(thread, 16)});
  save(global("out", 64), machine({.instruction = Unpack, .element = Type::I16}, word));
  EXPECT_EQ(run(), Kinds{});
  for (int i = 0; i < 64; i++) EXPECT_EQ(memory[0][i], i % 8 * 8 + i / 8);
}

TEST_F(MachineKernel, TheVerifierCountsOperands) {
  begin(1, 32);
  machine({.instruction = MmaSync, .element = Type::F16, .other = Type::F16},
          Values(6, builder.integer(Type::U32, 0)));
  EXPECT_THROW(ir::verify_instructions(kernel), InternalError);
}

int a_at(int m, int k) { return (3 * m + k * k) % 7 - 3; }
int b_at(int k, int n) { return (5 * n + n * k + k) % 9 - 4; }
int product_at(int m, int n, int depth) {
  int sum = 0;
  for (int k = 0; k < depth; k++) sum += a_at(m, k) * b_at(k, n);
  return sum;
}

class Product : public MachineKernel {
 protected:
  static void put(std::vector<int>& words, int byte, Type type, int value) {
    const ir::Bits bits =
        (ir::is_float(type) ? ir::float_scalar(type, value) : ir::integer_scalar(type, value)).bits;
    std::memcpy(reinterpret_cast<std::byte*>(words.data()) + byte, &bits, ir::size_of(type));
  }

  // Each thread's words, given element e of register r in thread t.
  Values fragment(Type type, int count, const std::function<int(int t, int r, int e)>& value) {
    const OpId array = global("fragment", kernel.plan.threads * count);
    const int size = ir::size_of(type);
    for (int byte = 0; byte < kernel.plan.threads * count * 4; byte += size) {
      put(memory.back(), byte, type, value(byte / 4 / count, byte / 4 % count, byte % 4 / size));
    }
    Values words;
    for (int r = 0; r < count; r++)
      words.push_back(builder.convert(load(array, apply(OpKind::Add, times(thread, count), r)), Type::U32));
    return words;
  }
  Values fragment_of_a(Type type) {
    const int each = 4 / ir::size_of(type);
    return fragment(type, 4, [&](int t, int r, int e) {
      return a_at(t / 32 * 16 + t % 32 / 4 + 8 * (r % 2), each * (t % 4) + e + 4 * each * (r / 2));
    });
  }
  Values sums(Type type, int count, int value) {
    return Values(count, builder.convert(number(value), ir::is_float(type) ? Type::F32 : Type::I32));
  }

  void expect_sums(int count, const std::function<int(int m, int n)>& wanted) {
    for (int i = 0; i < std::ssize(memory.back()); i++) {
      const int t = i / count;
      const int r = i % count;
      ASSERT_EQ(memory.back()[i],
                wanted(t / 32 * 16 + t % 32 / 4 + 8 * (r / 2 % 2), 8 * (r / 4) + 2 * (t % 4) + r % 2))
          << i;
    }
  }

  // Lays out rows of 128 bytes as panels, and gives the descriptor of the first k-step.
  OpId described(Type type, int rows, int swizzle, bool is_mn_major,
                 const std::function<int(int row, int column)>& value) {
    const int width = std::max(swizzle, 16);
    const OpId source = global("operand", rows * 32);
    for (int row = 0; row < rows; row++) {
      for (int byte = 0; byte < 128; byte += ir::size_of(type)) {
        const int place = byte / width * rows * width + row * width + byte % width;
        put(memory.back(), place ^ ((place >> 3) & (width - 16)), type, value(row, byte / ir::size_of(type)));
      }
    }
    operand = storage("operand", rows * 128);
    repeat(rows / 4, [&](OpId i) {
      const OpId index = plus(times(i, 128), thread);
      store(view(operand, Type::I32, rows * 32), index, load(source, index));
    });
    ir::Bits leading = rows * width / 16;
    ir::Bits stride = 8 * width / 16;
    if (swizzle == 0 && is_mn_major) std::swap(leading, stride);
    const ir::Bits mode = swizzle == 0 ? 0 : swizzle == 128 ? 1 : swizzle == 64 ? 2 : 3;
    return machine({.instruction = Descriptor, .descriptor = leading << 16 | stride << 32 | mode << 62},
                   {operand, number(0)})[0];
  }

  OpId operand;
};

class WarpProduct : public Product, public testing::WithParamInterface<Type> {};

TEST_P(WarpProduct, MultipliesFragments) {
  begin(1, 32);
  const Type type = GetParam();
  const int each = 4 / ir::size_of(type);
  const Values a = fragment_of_a(type);
  const Values b =
      fragment(type, 2, [&](int t, int r, int e) { return b_at(each * (t % 4) + e + 4 * each * r, t / 4); });
  const Values result = machine({MmaSync, 0, type, type}, joined(joined(a, b), sums(type, 4, 5)));
  save(global("out", 128), result);
  EXPECT_EQ(run(), Kinds{});
  expect_sums(4, [&](int m, int n) { return 5 + product_at(m, n, 8 * each); });
}

INSTANTIATE_TEST_SUITE_P(Types, WarpProduct,
                         testing::Values(Type::F16, Type::BF16, Type::F32, Type::I8, Type::E4M3, Type::E5M2));

class WarpgroupProduct : public Product, public testing::WithParamInterface<std::tuple<Type, int, bool>> {};

TEST_P(WarpgroupProduct, FollowsItsDescriptors) {
  begin(1, 128);
  const auto [type, swizzle, is_mn_major] = GetParam();
  const auto b_by_rows = [](int n, int k) { return b_at(k, n); };
  const auto a_by_columns = [](int k, int m) { return a_at(m, k); };
  const OpId a = is_mn_major ? described(type, 16, swizzle, true, a_by_columns)
                             : described(type, 64, swizzle, false, a_at);
  const OpId b =
      is_mn_major ? described(type, 16, swizzle, true, b_at) : described(type, 64, swizzle, false, b_by_rows);
  machine({FenceProxy});
  sync();
  const Values fenced = machine({WgmmaFence}, sums(type, 32, 5));
  const Values started = machine({Wgmma, 64, type, type, is_mn_major, is_mn_major},
                                 joined({a, b, builder.boolean(false)}, fenced));
  machine({WgmmaCommit});
  const Values result = machine({WgmmaWait}, started);
  save(global("out", 128 * 32), result);
  EXPECT_EQ(first_fault(), "");
  expect_sums(32, [depth = 32 / ir::size_of(type)](int m, int n) { return product_at(m, n, depth); });
}

INSTANTIATE_TEST_SUITE_P(Halves, WarpgroupProduct,
                         testing::Combine(testing::Values(Type::BF16), testing::Values(0, 32, 64, 128),
                                          testing::Bool()));
INSTANTIATE_TEST_SUITE_P(Others, WarpgroupProduct,
                         testing::Combine(testing::Values(Type::F32, Type::I8), testing::Values(128),
                                          testing::Values(false)));

class LongSum : public Product, public testing::WithParamInterface<std::tuple<Type, int, int>> {};

// Each instruction adds 32 bytes of ones.
TEST_P(LongSum, StallsOnlyInFp8) {
  begin(1, 128);
  const auto [type, start, wanted] = GetParam();
  const auto one = [](int, int) { return 1; };
  const OpId a = described(type, 64, 128, false, one);
  const OpId b = described(type, 8, 128, false, one);
  machine({FenceProxy});
  sync();
  Values held = machine({WgmmaFence}, sums(type, 4, start));
  for (int i = 0; i < 4; i++)
    held = machine({Wgmma, 8, type, type}, joined({a, b, builder.boolean(true)}, held));
  machine({WgmmaCommit});
  const Values result = machine({WgmmaWait}, held);
  save(global("out", 128 * 4), result);
  EXPECT_EQ(first_fault(), "");
  expect_sums(4, [&](int, int) { return wanted; });
}

INSTANTIATE_TEST_SUITE_P(Ones, LongSum,
                         testing::Values(std::tuple(Type::E4M3, 16000, 16128),
                                         std::tuple(Type::E4M3, 16320, 16384),
                                         std::tuple(Type::E5M2, 16385, 16384),
                                         std::tuple(Type::F16, 16385, 16449)));

class WgmmaChain : public Product, public testing::WithParamInterface<Flaw> {};

TEST_P(WgmmaChain, NeedsItsFencesAndItsWait) {
  const auto has = [](std::string_view flaw) { return GetParam().name == flaw; };
  begin(1, 128);
  const Values words = fragment_of_a(Type::F16);
  const OpId b = described(Type::F16, 8, 128, false, [](int n, int k) { return b_at(k, n); });
  if (!has("no_proxy_fence") && !has("reader_fences")) machine({FenceProxy});
  if (!has("no_barrier")) sync();
  if (has("reader_fences")) machine({FenceProxy});
  Values held = joined(words, sums(Type::F16, 4, 1));
  if (!has("no_fence")) held = machine({WgmmaFence}, held);
  const Values a(held.begin(), held.begin() + 4);
  const auto multiply = [&](const Values& onto) {
    return machine({Wgmma, 8, Type::F16, Type::F16}, joined(joined(a, {b, builder.boolean(true)}), onto));
  };
  const Values first = multiply({held.begin() + 4, held.end()});
  const Values second = multiply(first);
  if (!has("no_commit")) machine({WgmmaCommit});
  if (has("overwrites")) store(view(operand, Type::I32, 256), thread, thread);
  const Values result =
      machine({WgmmaWait, has("waits_for_too_few") ? 1 : 0}, has("stale_sums") ? first : second);
  save(global("out", 128 * 4), has("bypasses_wait") ? second : result);
  expect_fault(GetParam().fault);
  if (faults.empty()) expect_sums(4, [](int m, int n) { return 1 + 2 * product_at(m, n, 16); });
}

INSTANTIATE_TEST_SUITE_P(
    Flaws, WgmmaChain,
    testing::Values(Flaw{"none", ""}, Flaw{"reader_fences", ""}, Flaw{"no_proxy_fence", "no `fence_proxy`"},
                    Flaw{"no_barrier", "after `store` in thread"}, Flaw{"no_fence", "no `wgmma_fence`"},
                    Flaw{"no_commit", "no `wgmma_wait`"}, Flaw{"waits_for_too_few", "no `wgmma_wait`"},
                    Flaw{"bypasses_wait", "no `wgmma_wait`"}, Flaw{"overwrites", "no wait for that"},
                    Flaw{"stale_sums", "a later wgmma has overwritten"}));

}  // namespace
}  // namespace safecuda::emulator

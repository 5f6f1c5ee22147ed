// Wrong layouts of shared memory, as an advisor might propose them.
#include <gtest/gtest.h>

#include "checker/prove/proofs.h"
#include "ir/text/parser.h"

namespace safecuda::checker {
namespace {

// `outer` is still in sight of each warp's `own`, and has ended by `last`.
constexpr std::string_view kKernel = R"(kernel k <source, block_size=%i> {
  plan <threads=64>
  setup {
    %i: int = const <64>
    %yes: bool = const <true>
  }
  body {
    block {
      shared <outer, bytes=32>
      invoke %yes, %i, %i, %i <thread, size=32, period=32, repetitions=2> {
        shared <own, bytes=32>
      }
    }
    shared <last, bytes=32>
  }
}
)";

struct Proposal {
  int64_t outer = 0;
  int64_t own = 32;
  int64_t stride = 32;
  int64_t total = 96;
};

bool is_sound(Proposal proposal) {
  Sources sources;
  Diagnostics diagnostics;
  ir::Module module =
      ir::parse(sources, sources.add("k.ir", std::string(kKernel)), diagnostics).value_or(ir::Module{});
  ir::Function& kernel = module.functions.at(0);
  kernel.plan.shared_bytes = proposal.total;
  ir::walk(kernel, kernel.body, [&](ir::OpId id) {
    ir::Op& op = kernel[id];
    if (auto* invoke = std::get_if<ir::InvokeInfo>(&op.attribute)) invoke->shared_stride = proposal.stride;
    if (auto* storage = std::get_if<ir::StorageInfo>(&op.attribute); storage && storage->name != "last")
      storage->offset = storage->name == "own" ? proposal.own : proposal.outer;
  });
  return is_shared_layout_sound(kernel, *Options{}.target);
}

TEST(SharedLayout, MayReuseTheBytesOfWhatHasEnded) {
  EXPECT_TRUE(is_sound({}));
  EXPECT_TRUE(is_sound({.outer = 64, .own = 0}));
}

TEST(SharedLayout, KeepsApartWhatOneThreadSees) {
  EXPECT_FALSE(is_sound({.own = 16}));
  EXPECT_FALSE(is_sound({.outer = 48, .own = 0}));  // The second warp's.
}

TEST(SharedLayout, KeepsTheCopiesApart) {
  EXPECT_FALSE(is_sound({.stride = 16}));
  EXPECT_FALSE(is_sound({.stride = 0}));
}

TEST(SharedLayout, IsAlignedAndInTheBlocksMemory) {
  EXPECT_FALSE(is_sound({.total = 95}));
  EXPECT_FALSE(is_sound({.outer = -32}));
  EXPECT_FALSE(is_sound({.own = 36, .total = 128}));
  EXPECT_FALSE(is_sound({.stride = 36, .total = 128}));
  EXPECT_FALSE(is_sound({.total = Options{}.target->shared_bytes + 1}));
}

}  // namespace
}  // namespace safecuda::checker

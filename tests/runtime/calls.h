// Programs and arguments for tests of launches.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>

#include "base/error.h"
#include "base/io/render.h"
#include "driver/compile.h"
#include "ir/evaluate/primitive.h"

namespace safecuda::runtime {

inline Program program_of(const std::string& text, const Options& options = {}) {
  driver::Compilation compilation = driver::compile({"test.scu", text}, options);
  if (!compilation.accepted())
    throw InternalError(render(compilation.diagnostics, compilation.image.sources));
  return driver::load(std::move(compilation.image));
}

// An Argument with the shape and strides that it points to.
struct Given {
  Argument argument{};
  std::vector<int64_t> shape{};
  std::vector<int64_t> strides{};
};

inline const Given kInfer;

inline Given number(int64_t value) { return {Argument::of(ir::integer_scalar(ir::Type::I64, value))}; }

inline Given array(void* data, std::vector<int64_t> shape, std::vector<int64_t> strides = {},
                   ir::Type element = ir::Type::F32) {
  return {{.kind = Argument::Kind::Array, .data = data, .element = element},
          std::move(shape),
          std::move(strides)};
}

inline std::vector<Argument> arguments_of(const std::vector<Given>& givens) {
  std::vector<Argument> arguments;
  for (const Given& given : givens) {
    Argument& argument = arguments.emplace_back(given.argument);
    argument.shape = given.shape;
    argument.strides = given.strides;
  }
  return arguments;
}

inline void launch(const Program& program, Queue& queue, const std::vector<Given>& givens) {
  program.entry("").launch(arguments_of(givens), queue);
}

template <typename Error = LaunchError>
testing::AssertionResult fails_with(std::string_view words, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(words) != std::string_view::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << error.what();
  }
  return testing::AssertionFailure() << "nothing failed";
}

inline const std::string kGather = R"(
  __global__ void pick(int n, const int at[n], const float x[n], float y[n]) @ {block == ceil_div(n, 64), thread == 64} {
    long i = rank(thread);
    if (i < n) y[i] = x[at[i]];
  })";

inline const std::string kTickets = R"(
  __global__ void tickets(long most[1]) @ {block == 4, thread == 32} {
    counter next;
    invoke(block) { atomic_max(&most[0], take(next, 10)); }
  })";

}  // namespace safecuda::runtime

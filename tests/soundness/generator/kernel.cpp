// A generated kernel's signature, and its statements at grid scope. Each of those has arrays of its own.
#include <fmt/ranges.h>

#include "tests/soundness/generator/generator.h"

namespace safecuda::soundness {
namespace {

constexpr int kBlockAlignment = 1024 * 3 * 5 * 7;  // A block's first thread is a multiple of everything.

}  // namespace

// `body` writes the statements, and gives the clause for the grid.
Specimen Generator::kernel_around(const std::function<Text()>& body) {
  indent_ = 1;
  line("int x = __threadId * 7 + __blockId + key[__threadId % 8];");
  const Text grid = body();
  line("atomic_add(&digest[__threadId % 8], x * (2 * __threadId + 1));");
  if (has_expectations_) parameters_ += spell(", int {}[1]", kVerdictArray);
  const Text contract = requirements_.empty() ? "" : spell(" requires({})", fmt::join(requirements_, " && "));
  return {.text = spell("{}{}{}__global__ void k(int m, int n, int p, const int key[8], int digest[8]{})\n"
                        "    @ {{block {}, thread == {}}}{} {{\n{}{}}}\n",
                        auto_sync_ ? "" : kNoAutoSyncComment, has_reals_ ? kRealsComment : "", functions_,
                        parameters_, grid, threads_, contract, counters_, text_),
          .is_right = slip_ < 0 && !is_wild_,
          .is_deterministic = is_deterministic_};
}

Specimen Generator::kernel(int most_statements) {
  auto_sync_ = !dice_.one_in(3);
  threads_ = dice_.among({4, 6, 8, 12, 16, 24, 32, 32, 40, 48, 64, 64, 64, 96, 128});
  statements_left_ = dice_.between(2, most_statements);
  atomic_ = dice_.among({"add", "min", "max", "xor", "or", "and"});
  return kernel_around([&] {
    Text grid = choose_grid();
    grid_statement();
    if (statements_left_ > 0 && dice_.one_in(2)) grid_statement();
    if (favours_tiles_ && !has_tiles_) run_tiles();
    return grid;
  });
}

Specimen Generator::tile_kernel(int most_statements) {
  favours_tiles_ = true;
  return kernel(most_statements);
}

// One construct, in a small block.
Specimen Generator::short_kernel(int /*most_statements*/) {
  using G = Generator;
  auto_sync_ = !dice_.one_in(3);
  if (dice_.one_in(3)) return idiom_kernel();
  threads_ = dice_.among({2, 4, 8});
  return kernel_around([&] {
    if (dice_.one_in(10)) {
      write_once();
      return "== 2";
    }
    Scope scope = whole_block();
    braces("invoke(block)", [&] {
      scope.rank = declare("int", "r", "rank(thread)");
      (this->*dice_.among({&G::compute_twice, &G::try_edge, &G::track_value}))(scope);
    });
    return "== 1";
  });
}

Scope Generator::whole_block() const { return {threads_, kBlockAlignment}; }

Text Generator::choose_grid() {
  using enum Grid;
  grid_ = dice_.among({Fixed, Fixed, Covering, Covering, Rows, Pairs, Tiles, Chosen});
  tile_width_ = divisor_of(threads_);
  switch (grid_) {
    case Fixed: blocks_ = spell("{}", dice_.between(1, 3)); break;
    case Covering: blocks_ = spell("ceil_div(n, {})", threads_); break;
    case Rows: blocks_ = "m"; break;
    case Pairs: blocks_ = dice_.among({"2", "4", "2 * m"}); break;
    case Tiles: {
      const Text across = spell("ceil_div(n, {})", tile_width_);
      const Text down = spell("ceil_div(m, {})", threads_ / tile_width_);
      blocks_ = across + " * " + down;
      return spell("== ({}, {})", across, down);
    }
    case Chosen: return spell(">= {}", dice_.between(1, 2));
  }
  return "== " + blocks_;
}

Text Generator::array(std::string_view type, const Text& extents) {
  Text name = fresh("a");
  parameters_ += spell(", {} {}{}", type, name, extents);
  return name;
}

void Generator::grid_statement() {
  using G = Generator;
  if (favours_tiles_ && dice_.one_in(6)) return write_matrix_by_tiles();
  if (grid_ == Grid::Pairs && dice_.one_in(2)) return run_pairs();
  if (grid_ == Grid::Tiles && dice_.one_in(2)) return write_matrix();
  if (grid_ == Grid::Chosen && dice_.one_in(2)) return stride_over_grid();
  (this->*dice_.among({&G::map_elements, &G::stride_over_grid, &G::write_matrix, &G::write_once,
                       &G::write_matrix_by_tiles, &G::run_blocks_over_rows, &G::run_blocks, &G::run_blocks,
                       &G::run_blocks, &G::run_blocks, &G::run_blocks, &G::run_blocks, &G::run_blocks,
                       &G::run_blocks}))();
}

void Generator::map_elements() {
  const Text i =
      declare("long", "i",
              dice_.one_in(2) ? "rank(thread)" : spell("(long)__blockId * {} + __threadId", about(threads_)));
  const int each = dice_.among({1, 1, 2, 4});
  const Text to = array("int", each == 1 ? "[n]" : spell("[{} * n]", each));
  const Text from = array(dice_.among({"const int", "const uint8_t", "const int16_t"}), "[n]");
  braces(spell("if ({} {} n)", i, unless_slip("<", {"<=", "!="})), [&] {
    if (dice_.one_in(2)) line("if ({0} > {1}) x += {2}[{0} - 1];", i, slip() ? -1 : 0, slip() ? to : from);
    if (dice_.one_in(3)) line("x += {0}[{0}[{1}]];", from, i);
    const Text place = unless_slip(dice_.among({i, "n - 1 - " + i}), {"n - " + i, i + " / 2", "__threadId",
                                                                      from + "[" + i + "]", "(uint8_t)" + i});
    for (int j = 0; j < each; j++) line("{}[({}) * {} + {}] += x + {}[{}];", to, place, each, j, from, i);
  });
}

void Generator::stride_over_grid() {
  const Text data = array("int", "[n]");
  const auto over_all = [&](std::string_view statement) {
    const Text step = unless_slip(dice_.among({"size(thread)", "(long)gridDim.x * blockDim.x"}),
                                  {"blockDim.x", "size(thread) - 1", "gridDim.x", "size(thread) / 2"});
    line("for (long i = {}; i {} n; i += {}) {}", unless_slip("rank(thread)", {"__threadId"}),
         unless_slip("<", {"<="}), step, spell(statement, data));
  };
  over_all("{}[i] += x;");
  if (grid_ == Grid::Chosen && dice_.one_in(2)) {
    line("{}", unless_slip("sync();",
                           {"", "__syncthreads();", "if (__blockId == 0) sync();", "if (p > 0) sync();"}));
    over_all("x += {}[n - 1 - i];");
  } else if (dice_.one_in(2)) {
    over_all(unless_slip("x += {}[i];", {"x += {}[i / 2];"}));
  }
}

void Generator::write_matrix() {
  const bool is_flat = dice_.one_in(3);
  const bool transposes = dice_.one_in(3);
  const Text layout = dice_.among({"", "", " stride(n + 3, 1)", " stride(1, m)"});
  const Text matrix = array("int", is_flat ? "[m * n]" : transposes ? "[n][m]" : "[m][n]" + layout);
  const auto write = [&] {
    if (is_flat)
      return line("{}[{}] = x++;", matrix,
                  unless_slip(transposes ? "(long)column * m + row" : "(long)row * n + column",
                              {"(long)row * m + column", "(long)row * (n - 1) + column", "row + column"}));
    line("{}[{}] = x++;", matrix, transposes != slip() ? "column][row" : "row][column");
  };
  if (grid_ != Grid::Tiles) {
    return braces(
        spell("for (long row = __blockId; row < m; row += {})", unless_slip("gridDim.x", {"1", "2"})), [&] {
          braces(spell("for (int column = __threadId; column < n; column += {})", about(threads_)), write);
        });
  }
  braces("", [&] {
    line("long row = (long)blockIdx.{} * {} + __threadId / {};", unless_slip("y", {"x", "z"}),
         about(threads_ / tile_width_), tile_width_);
    line("long column = (long)blockIdx.x * {} + __threadId % {};", about(tile_width_), about(tile_width_));
    braces(spell("if ({})",
                 unless_slip("row < m && column < n", {"row < m", "column < n", "row < n && column < m"})),
           write);
  });
}

void Generator::write_once() {
  if (dice_.one_in(2)) {
    const Text cell = array("int", "[2]");
    line("if ({}) {}[0] = x;",
         unless_slip("rank(thread) == 0",
                     {"__threadId == 0", "__blockId == 0", "blockIdx.x == 0 && __threadId == 0"}),
         cell);
    return line("atomic_max(&{}[{}], x);", cell, slip() ? 0 : 1);
  }
  const Text places = array("int", "[n]");
  const Text counter = fresh("next");
  counters_ += spell("  counter {};\n", counter);
  const int size = divisor_of(threads_);
  const Text view = lower({places}, spell("thread:{}", size), "", 0, false).array;
  braces(spell("invoke(thread:{})", size), [&] {
    // A loop may carry what it took to its next iteration.
    const bool carries = dice_.one_in(3);
    const Text loop = carries ? spell("for (long first = take({0}, {1}); first < n; first = take({0}, {2}))",
                                      counter, size, about(size))
                              : dice_.among({"", "for (int j = 0; j < 2; j++)"});
    // Takes of two sizes leave gaps, which their order moves.
    is_deterministic_ &= !carries || !has_slipped();
    braces(loop, [&] {
      if (!carries) line("long first = take({}, {});", counter, about(size));
      line("if (first < n && first + rank(thread) < n) {}[first + {}] = 7;", view,
           unless_slip("rank(thread)", {"0", "rank(thread) / 2"}));
    });
  });
}

void Generator::run_blocks() {
  Scope scope = whole_block();
  const int size = threads_ * dice_.among({1, 1, 2, 3});
  const Text number =
      unless_slip("(long)__blockId", {"(long)blockIdx.x", "(long)__blockId / 2", "(long)__blockId % 2"});
  switch (blocks_.empty() ? dice_.below(2) : dice_.below(4)) {
    case 0: break;
    case 1:
      scope.regions = {lower({.array = array("int", "[n]"), .limit = "n"}, "block:1",
                             declare("long", "f", spell("{} * {}", number, about(size))), size, true)};
      break;
    case 2:
      scope.regions = {lower({array("int", spell("[{} * {}]", blocks_, size))}, "block:1",
                             spell("{} * {}", number, about(size)), size, true)};
      break;
    default:
      scope.regions = {
          lower({.array = array("int", spell("[{}][{}]", blocks_, size)), .row = "[" + number + "]"},
                "block:1", "0", size, true)};
  }
  enter("invoke(block)", scope);
}

void Generator::run_blocks_over_rows() {
  const Text rows = array("int", spell("[m][{}]", threads_));
  braces(spell("for (long row = __blockId; row < m; row += {})",
               unless_slip("size(block)", {"1", "2", "max(gridDim.x - 1, 1)"})),
         [&] {
           Scope scope = whole_block();
           scope.is_repeated = true;
           scope.regions = {lower({.array = rows, .row = "[row]"}, "block:1", "0", threads_, true)};
           enter("invoke(block)", scope);
         });
}

void Generator::run_pairs() {
  Scope scope{2 * threads_, kBlockAlignment, true};
  const Text first = spell("(long)__blockId / 2 * {}", about(scope.size));
  scope.regions = {
      lower({array("int", spell("[{} * {}]", blocks_, threads_))}, "block:2", first, scope.size, true)};
  enter("invoke(block:2)", scope);
}

}  // namespace safecuda::soundness

// The generator's tile operations: on a group's region, and on a matrix in some order of work.
#include "tests/soundness/generator/generator.h"

namespace safecuda::soundness {

// A tile of `count` different numbers under `count`, in a form that the checker follows.
Text Generator::tile_of_positions(int count) {
  const int rows = divisor_of(count);
  const int columns = count / rows;
  switch (dice_.below(6)) {
    case 0: return spell("({} - iota<{}>())", about(count - 1), count);
    case 1: return spell("reshape<{}>(transpose(iota<{}, {}>()) + {})", count, rows, columns, slip() ? 1 : 0);
    case 2:
      return spell("reshape<{}>(reshape<{}, 1>(iota<{}>()) * {} + iota<{}>())", count, rows, rows,
                   about(columns), columns);
    case 3: return spell("sort(iota<{}>() + {})", count, slip() ? dice_.among({-1, 1}) : 0);
    case 4:
      return spell("gather(iota<{0}>() + {1}, {2} - iota<{0}>())", count, slip() ? dice_.among({-1, 1}) : 0,
                   count - 1);
    default:
      return spell("extract<{0}>(cat(iota<{0}>(), iota<{0}>() + {1}), {2})", count, slip() ? 1 : 0,
                   dice_.below(count + 1));
  }
}

void Generator::touch_by_tile(const Scope& scope, const Region& region) {
  if (scope.spans_blocks || region.columns != 0) return write_each(scope, region);
  has_tiles_ = true;
  const int count = dice_.one_in(2) ? region.size : dice_.between(1, region.size);
  const int offset =
      slip() ? dice_.among({-1, region.size - count + 1}) : dice_.below(region.size - count + 1);
  const Text array = region.array + region.row;
  const Text first =
      spell("{}{}{}", region.base, offset, unless_slip("", {" + " + scope.rank, " + (x & 1)"}));
  const Text guard = slip() ? spell("if ({}) ", nearly_uniform_condition(scope)) : "";
  const Text start = region.base + "0";
  switch (dice_.below(12)) {
    case 0:
    case 1:
      return line("{}store({}, {}, iota<{}>() * {});", guard, array, first, count, unless_slip("p", {"x"}));
    case 2: return line("{}store({}, {}, to_tile(x));", guard, array, start);
    case 3: return line("{}x += from_tile(load<{}>({}, {}));", guard, scope.size, array, start);
    case 4: return line("{}if (sum(load<{}>({}, {})) % 2) sync();", guard, count, array, first);
    case 5: return line("{}x += sum(gather({}, {} + {}));", guard, array, first, tile_of_positions(count));
    case 6:
      is_deterministic_ = false;  // It does not commute with the other atomics.
      return line("{}atomic_store({}, {} + {}, p);", guard, array, first, tile_of_positions(count));
    case 7:
      return line("{}x += sum(1000 / ({} - {}));", guard, tile_of_positions(count), dice_.among({-1, count}));
    case 8:
      return braces("", [&] {
        line("SHARED int copied[{}];", count);
        const Text indices =
            dice_.one_in(2) ? "" : spell(" + iota<{}>() * {}", count, unless_slip("1", {"2", "-1"}));
        line("{}copy(copied, {}, {}{});", guard, array, first, indices);
        order(scope);
        line("x += copied[{} % {}];", scope.rank, about(count));
        order_rounds(scope);
      });
    case 9:
      return line("{}store({}, {}, iota<{}>() + p, iota<{}>() < {});", guard, array, first, count + 3,
                  count + 3, about(count));
    case 10:
      return braces("", [&] {
        line("struct Pair {{ int a, b; }};");
        line("const auto pairs = map([](int i) {{ return Pair{{i, i}}; }}, iota<{}>());", count);
        line("const auto join = [](Pair l, Pair r) {{ return Pair{{max(l.a, r.a), {}}}; }};",
             unless_slip("r.b", {"l.b + r.b"}));
        line("x += sum(map([&](int i) {{ return {}[{} + i]; }}, scan(pairs, join).b));", array, first);
      });
    default:
      if (!region.limit.empty())
        return line("{}x += key[argmax(load<{}>({}, {})) / {}];", guard, count, array, first,
                    about((count + 7) / 8));
      return line("{}x += sum(map([&](int i) {{ return {}[{} + i]; }}, {}));", guard, array, first,
                  tile_of_positions(count));
  }
}

// The row and the column of the tile that has work number `t`.
std::pair<Text, Text> Generator::order_of_work() {
  const int band = dice_.between(2, 3);
  switch (dice_.below(4)) {
    case 0:
      return {spell("t / {}", unless_slip("columns", {"rows", "(columns + 1)"})),
              spell("t % {}", unless_slip("columns", {"rows", "2"}))};
    case 1: return {unless_slip("rows - 1 - t % rows", {"t % columns", "t / 2 % rows"}), "t / rows"};
    case 2:
      line("int inner = t / columns % {}, outer = t / (columns * {});", about(band), about(band));
      return {spell("outer * {} + inner", about(band)), "t - t / columns * columns"};
    default:
      line("int band = {} * columns, top = t / band * {};", about(band), about(band));
      line("int height = {};", unless_slip(spell("min(rows - top, {})", band),
                                           {"rows - top", spell("min(rows - top, {})", band + 1)}));
      return {spell("top + {} % {}", unless_slip(dice_.among({"t", "t % band"}), {"t / 2", "(t - 3)"}),
                    unless_slip("height", {"2"})),
              spell("t % band / {}", unless_slip("height", {"(height + 1)", "columns"}))};
  }
}

void Generator::write_matrix_by_tiles() {
  has_tiles_ = true;
  const Text matrix = array("int", "[m][n]");
  const int height = dice_.between(1, 4);
  const int width = dice_.between(1, 5);
  braces("if (m <= 4096 && n <= 4096)", [&] {
    line("int rows = ceil_div(m, {}), columns = ceil_div(n, {});", height, width);
    const Text step = unless_slip("size(block)", {"1", "max(size(block) - 1, 1)"});
    braces(spell("for (int t = __blockId; t < rows * columns; t += {})", step), [&] {
      const auto [row, column] = order_of_work();
      line("int row = ({}) * {}, column = ({}) * {};", row, about(height), column, about(width));
      line("store({}, row, column, iota<{}, {}>() + t);", matrix, height, width);
      if (!dice_.one_in(3)) return;
      if (!auto_sync_) line("{}", unless_slip("__syncthreads();", {""}));
      line("x += sum(load<{}, {}>({}, row, column));", about(height), about(width), matrix);
    });
  });
}

void Generator::run_tiles() {
  Scope scope = whole_block();
  braces("invoke(block)", [&] {
    scope.rank = declare("int", "r", "rank(thread)");
    const Region region{fresh("s"), threads_ * dice_.between(1, 3)};
    line("SHARED int {}[{}];", region.array, region.size);
    write_all(scope, region);
    for (int count = dice_.between(1, 2); count > 0; count--) {
      order(scope);
      touch_by_tile(scope, region);
    }
    order(scope);
    read_any(scope, region);
  });
}

}  // namespace safecuda::soundness

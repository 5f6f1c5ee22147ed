// One ring, whose producer and consumers count the same slots in different ways. Each slip is a count that
// one rule of the proof alone tells from the right one.
#include "tests/soundness/generator/generator.h"

namespace safecuda::soundness {

// The loops of the producer and of the consumers. Each has USE for one use of a slot.
std::pair<Text, Text> Generator::two_counts(bool has_cluster) {
  const auto loop = [](const Text& test, const Text& body, int step = 1) {
    return spell("for (int s = 0; {}; s += {}) {{\n{}\n}}\n", test, step, body);
  };
  const auto uneven = [](const Text& trips) { return spell("for (int j = 0; j < {}; j++) USE", trips); };
  const Text by_data = "(key[s & 7] & 3)";
  if (has_cluster) {
    const Text each = loop(unless_slip("s < m", {"s < m + __blockId % 2"}), "USE");
    return {each, each};
  }
  const int number = dice_.between(2, 3);
  switch (dice_.below(5)) {
    case 0: return {loop("s < m", "USE"), loop(unless_slip("s < m", {"s < m - __threadId / 64"}), "USE")};
    case 1:
      return {loop("s < max(m, 1)", "USE"),
              loop("", spell("USE\nif (s {} >= max(m, 1)) break;", unless_slip("+ 1", {""})))};
    case 2:
      return {
          loop("s < m", uneven(by_data)),
          loop("s < m", uneven(unless_slip(by_data, {spell("(s == {} ? 4 : {})", number + 2, by_data)})))};
    case 3:
      return {loop("s < m", spell("if (s % {} == 0) {}", number, uneven(by_data))),
              loop(unless_slip("s < m", {"s <= m"}), uneven(by_data), number)};
    default:
      return {loop("s < 50", "if (s < m) " + uneven(by_data)),
              loop(unless_slip("s < min(m, 50)", {"s < min(m + 1, 50)"}), uneven(by_data))};
  }
}

Specimen Generator::counting_kernel() {
  const bool has_cluster = dice_.one_in(6);
  const auto [produces, consumes] = two_counts(has_cluster);
  const auto with_use = [](Text loops, std::string_view use) {
    return loops.replace(loops.find("USE"), 3, use);
  };
  const Text text = spell(
      "struct Stage {{ int v[32]; }};\n"
      "__global__ void k(int m, const int key[8], int digest[8])\n"
      "@ {{block == 2, thread == 96}} requires(m >= 0 && m <= 100) {{\n"
      "int x = __threadId;\n"
      "invoke(block:2) {{\ninvoke(block:1) {{\n"
      "SHARED {}pipeline<Stage, {}> ring;\n"
      "at(thread:32) fills;\nat(thread:64) takes;\n"
      "invoke(fills) {{\n{}}}\n"
      "invoke(takes) {{\ninvoke(thread:32) {{\n{}}}\n}}\n"
      "}}\n}}\n"
      "atomic_add(&digest[__threadId % 8], x);\n}}\n",
      has_cluster ? "block:2 " : "", dice_.between(1, 3),
      with_use(produces, "produce(ring) slot { slot.v[rank(thread)] = x++; }"),
      with_use(consumes, "consume(ring) slot { x = x * 3 + slot.v[31 - rank(thread)]; }"));
  return {.text = indented(text), .is_right = slip_ < 0};
}

}  // namespace safecuda::soundness

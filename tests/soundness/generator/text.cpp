// The generator's slips, names and lines.
#include "tests/soundness/generator/generator.h"

namespace safecuda::soundness {

Text Region::element(const Text& number) const {
  if (columns == 0) return spell("{}{}[{}{}]", array, row, base, base.empty() ? number : "(" + number + ")");
  return spell("{0}[({1}({2})) / {3}][({1}({2})) % {3}]", array, base, number, columns);
}

bool Scope::is_warps() const {
  return !spans_blocks && (size % 32 == 0 ? alignment % 32 == 0 : 32 % size == 0 && alignment % size == 0);
}

Text Generator::unless_slip(const Text& right, std::initializer_list<Text> wrong) {
  return slip() ? dice_.among(wrong) : right;
}

int Generator::about(int right) { return slip() ? std::max(1, right + dice_.among({-1, 1})) : right; }

Text Generator::fresh(std::string_view stem) { return spell("{}{}", stem, ++names_); }

Text Generator::declare(std::string_view type, std::string_view stem, const Text& value) {
  Text name = fresh(stem);
  line("{} {} = {};", type, name, value);
  return name;
}

void Generator::braces(const Text& head, const Body& body) {
  line("{}{}{{", head, head.empty() ? "" : " ");
  indent_++;
  body();
  indent_--;
  line("}}");
}

void Generator::define_function(const Text& head, const Body& body) {
  Text caller = std::exchange(text_, {});
  const size_t indent = std::exchange(indent_, 0);
  const bool was_in_function = std::exchange(in_function_, true);
  braces("__device__ " + head, body);
  functions_ += std::exchange(text_, std::move(caller));
  indent_ = indent;
  in_function_ = was_in_function;
}

int Generator::divisor_of(int number) {
  std::vector<int> divisors;
  for (int divisor = 1; divisor <= number; divisor++) {
    if (number % divisor == 0) divisors.push_back(divisor);
  }
  return dice_.among(divisors);
}

Specimen generate(uint64_t seed, int most_statements) {
  Generator flawless(seed, -1);
  Specimen specimen = flawless.kernel(most_statements);
  Dice dice(~seed);
  if (flawless.slips_offered() > 0 && !dice.one_in(3)) {
    specimen = Generator(seed, dice.below(flawless.slips_offered())).kernel(most_statements);
  }
  specimen.path = spell("generated_{}.scu", seed);
  return specimen;
}

}  // namespace safecuda::soundness

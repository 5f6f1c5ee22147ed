// The generator's slips, names and lines.
#include <sstream>

#include "tests/soundness/generator/generator.h"

namespace safecuda::soundness {
namespace {

using Writer = Specimen (Generator::*)(int);

constexpr uint64_t kSeedsPerHostFunction = 23;

Writer writer_of(Subject subject, uint64_t seed) {
  switch (subject) {
    case Subject::Threads:
      return seed % kSeedsPerHostFunction == 1 ? &Generator::host_function : &Generator::kernel;
    case Subject::Latches: return &Generator::latch_kernel;
    case Subject::Tiles: return &Generator::tile_kernel;
    case Subject::Flat: return &Generator::flat_kernel;
    case Subject::Pipelines: return &Generator::pipeline_kernel;
    case Subject::Floats: return &Generator::float_kernel;
    case Subject::Short: return seed % 4 == 1 ? &Generator::host_function : &Generator::short_kernel;
    case Subject::Data: return seed % 4 == 3 ? &Generator::latch_kernel : &Generator::fact_kernel;
  }
  return nullptr;
}

}  // namespace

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

// The flag is 0 or 1. Nothing branches on it, so the checker has no reason to follow it.
void Generator::expect_zero(const Text& flag) {
  has_expectations_ = true;
  line("atomic_max(&{}[0], ({}) * {});", kVerdictArray, flag, ++names_);
}

void Generator::expect_equal(const Text& left, const Text& right) { expect_zero(left + " != " + right); }

Text indented(const Text& code) {
  Text result;
  size_t depth = 0;
  std::istringstream lines(code);
  for (Text text; std::getline(lines, text);) {
    if (text.starts_with('}')) depth--;
    result += Text(2 * depth, ' ') + text.substr(text.starts_with(' ') ? 1 : 0) + '\n';
    if (text.ends_with('{')) depth++;
  }
  return result;
}

Specimen generate(uint64_t seed, int most_statements, Subject subject) {
  const Writer write = writer_of(subject, seed);
  Generator flawless(seed, -1);
  Specimen specimen = (flawless.*write)(most_statements);
  Dice dice(~seed);
  if (flawless.slips_offered() > 0 && !dice.one_in(3)) {
    Generator flawed(seed, dice.below(flawless.slips_offered()));
    specimen = (flawed.*write)(most_statements);
  }
  specimen.is_generated = true;
  specimen.path = spell("generated_{}.scu", seed);
  return specimen;
}

}  // namespace safecuda::soundness

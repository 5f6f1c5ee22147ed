// Edits working programs in the ways that tend to break them.
#include <algorithm>
#include <regex>

#include "base/io/files.h"
#include "tests/soundness/dice.h"
#include "tests/soundness/specimen.h"

namespace safecuda::soundness {
namespace {

struct Edit {
  std::regex pattern;
  const char* replacement;
};

const std::vector<Edit>& edits() {
  static const std::vector<Edit> table = {
      // Guards.
      {std::regex(R"(if \(([^()]|\([^()]*\))*\))"), "if (true)"},
      {std::regex(R"(if \(([^()]|\([^()]*\))*\) (return|break|continue);)"), ""},
      {std::regex(R"( && [^&|();?]+)"), ""},
      {std::regex(R"( && )"), " || "},
      {std::regex(R"( (<|>) )"), " $1= "},
      {std::regex(R"( (<|>)= )"), " $1 "},
      {std::regex(R"( == )"), " <= "},
      {std::regex(R"(requires\(([^()]|\([^()]*\))*\))"), ""},
      {std::regex(R"(\bmin\()"), "max("},
      // Indices.
      {std::regex(R"(\[([^\[\]]+)\])"), "[$1 + 1]"},
      {std::regex(R"(\[([^\[\]]+)\])"), "[$1 - 1]"},
      {std::regex(R"(\[([^\[\]]+)\])"), "[($1) / 2]"},
      {std::regex(R"(\[([^\[\]]+)\])"), "[($1) ^ 1]"},
      {std::regex(R"(\[([^\[\]]+)\]\[([^\[\]]+)\])"), "[$2][$1]"},
      {std::regex(R"(\b\d+\b(?!\.))"), "($& + 1)"},
      {std::regex(R"(\b\d+\b(?!\.))"), "($& / 2)"},
      {std::regex(R"( \+ )"), " - "},
      {std::regex(R"( / )"), " % "},
      {std::regex(R"( % )"), " / "},
      {std::regex(R"(\blong\b)"), "int"},
      {std::regex(R"(\bint (\w+ =))"), "uint8_t $1"},
      {std::regex(R"(\bint (\w+ =))"), "unsigned $1"},
      {std::regex(R"(rank\(thread\))"), "__threadId"},
      {std::regex(R"(__blockId|blockIdx\.[xy])"), "__threadId"},
      {std::regex(R"(atomic_\w+\(&([^,]+),)"), "($1 +="},
      // Barriers.
      {std::regex(R"((sync|__syncthreads)\(\);)"), "{}"},
      {std::regex(R"((sync|__syncthreads)\(\);)"), "if (__threadId < 32) $&"},
      {std::regex(R"((sync|__syncthreads)\(\);)"), "invoke(warp) { sync(); }"},
  };
  return table;
}

bool apply(const Edit& edit, std::string& text, Dice& dice) {
  std::vector<std::smatch> places;
  for (std::sregex_iterator match(text.begin(), text.end(), edit.pattern), end; match != end; ++match) {
    const size_t line = text.rfind('\n', match->position()) + 1;
    if (text.find("//", line) > static_cast<size_t>(match->position())) places.push_back(*match);
  }
  if (places.empty()) return false;
  const std::smatch place = dice.among(places);
  text.replace(place.position(), place.length(), place.format(edit.replacement));
  return true;
}

}  // namespace

Specimen mutate(const std::vector<Specimen>& originals, uint64_t seed) {
  Dice dice(seed);
  Specimen mutant = dice.among(originals);
  int wanted = dice.one_in(4) ? 2 : 1;
  for (int tries = 0; tries < 100 && wanted > 0; tries++) {
    if (apply(edits()[dice.below(std::ssize(edits()))], mutant.text, dice)) wanted--;
  }
  if (mutant.mentions("sync") && dice.one_in(2)) mutant.text.insert(0, kNoAutoSyncComment);
  return mutant;
}

std::vector<Specimen> read_specimens(const std::filesystem::path& place) {
  std::vector<std::filesystem::path> paths = {place};
  if (std::filesystem::is_directory(place)) {
    paths.assign(std::filesystem::recursive_directory_iterator(place), {});
    std::erase_if(paths, [](const auto& path) { return path.extension() != ".scu"; });
    std::ranges::sort(paths);
  }
  std::vector<Specimen> specimens;
  for (const auto& path : paths) {
    Specimen& specimen = specimens.emplace_back(path, read_file(path));
    specimen.is_deterministic = !specimen.mentions("atomic_") && !specimen.mentions("take(");
  }
  return specimens;
}

}  // namespace safecuda::soundness

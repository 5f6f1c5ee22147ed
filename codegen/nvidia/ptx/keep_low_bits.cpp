#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Regex.h>

#include "codegen/nvidia/ptx/passes.h"

namespace safecuda::codegen::emit {
namespace {

// LLVM names its registers %rs1, %r1 and %rd1. Anything else has none of its bits cut.
int bits_of_register(llvm::StringRef name) {
  const llvm::StringRef kind = name.rtrim("0123456789");
  if (kind == "%rs") return 16;
  if (kind == "%r") return 32;
  return kind == "%rd" ? 64 : 0;
}

// `head` is the store up to its first value, and `values` the rest, without the semicolon.
std::string through_integers(llvm::StringRef head, llvm::StringRef values, int stored_bits) {
  std::string moves;
  std::string store = head.str();
  for (int count = 0; !values.empty();) {
    const size_t length = values.front() == '%' ? values.find_first_of(",} \t") : values.find('%');
    const llvm::StringRef word = values.substr(0, length);
    values = values.substr(word.size());
    const int bits = bits_of_register(word);
    if (bits <= stored_bits) {
      store += word;
      continue;
    }
    moves += fmt::format(".reg .u{0} %low{1}; mov.b{0} %low{1}, {2}; ", bits, count, word.str());
    store += fmt::format("%low{}", count++);
  }
  return moves.empty() ? store + ";" : fmt::format("{{ {}{}; }}", moves, store);
}

}  // namespace

std::string keep_low_bits(llvm::StringRef ptx) {
  const llvm::Regex narrow_store(
      R"((^|[[:space:];{])((@[^[:space:]]+[[:space:]]+)?st\.[^[:space:]]*[bus](8|16|32)[[:space:]]+\[[^]]*\],)([^;]*);)");
  std::string kept;
  for (llvm::StringRef line : llvm::split(ptx, '\n')) {
    llvm::SmallVector<llvm::StringRef> parts;
    while (line.contains("st.") && !line.ltrim().starts_with(".file") && narrow_store.match(line, &parts)) {
      kept.append(line.begin(), parts[2].begin());
      kept += through_integers(parts[2], parts[5], std::stoi(parts[4].str()));
      line = line.substr(parts[0].end() - line.begin());
    }
    kept += line;
    kept += '\n';
  }
  kept.pop_back();
  return kept;
}

}  // namespace safecuda::codegen::emit

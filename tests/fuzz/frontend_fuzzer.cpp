// Feeds any text to the lexer, the parser and the elaborator. Whatever comes out must be valid ir.
#include <string_view>

#include "base/error.h"
#include "base/io/render.h"
#include "frontend/frontend.h"
#include "ir/verify/verifier.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer calls it by this name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace safecuda;
  Sources sources;
  Diagnostics diagnostics;
  try {
    const FileId file =
        sources.add("fuzzed.scu", std::string_view(reinterpret_cast<const char*>(data), size));
    const ir::Module module = frontend::elaborate(sources, file, {}, diagnostics);
    for (const ir::Function& function : module.functions) ir::verify(function);
    render(diagnostics, sources);
  } catch (const UsageError&) {
    return -1;  // Not text, so not worth keeping.
  }
  return 0;
}

// Any bytes are either refused as a .npy file, or give an array that survives being written and read again.
#include <cstdlib>

#include "base/error.h"
#include "tools/cli/npy.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace safecuda;
  cli::HostArray array;
  try {
    array = cli::parse_npy({data, size}, ir::Type::U16);
  } catch (const UsageError&) {
    return 0;
  }
  const cli::HostArray again = cli::parse_npy(cli::format_npy(array));
  if (again.element != array.element || again.shape != array.shape || again.bytes != array.bytes)
    std::abort();
  return 0;
}

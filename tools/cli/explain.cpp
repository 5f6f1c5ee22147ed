#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "base/error.h"
#include "tools/cli/commands.h"
#include "tools/cli/terminal.h"

namespace safecuda::cli {
namespace {

struct Page {
  std::string_view code;
  std::string_view text;
};

constexpr auto kPages = std::to_array<Page>({
#include "error_pages.inc"
});

}  // namespace

Status explain(const Request& request) {
  std::vector<std::string_view> codes;
  for (const Page& page : kPages) {
    if (request.code == page.code || request.code.ends_with(fmt::format("[{}]", page.code))) {
      print_result(page.text);
      return Status::Done;
    }
    codes.push_back(page.code);
  }
  if (!request.code.empty()) {
    throw UsageError(
        fmt::format("there is no error code `{}`: the codes are {}", request.code, fmt::join(codes, ", ")));
  }
  print_result(fmt::format("{}\n", fmt::join(codes, "\n")));
  return Status::Done;
}

}  // namespace safecuda::cli

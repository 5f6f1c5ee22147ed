// A report as one HTML page.
#include <fmt/format.h>

#include "report/json.h"

namespace safecuda::report {
namespace {

constexpr std::string_view kFrame =
#include "frame.html.inc"
    ;
constexpr std::string_view kStyle =
#include "style.css.inc"
    ;
constexpr std::string_view kScript =
#include "script.inc"
    ;

}  // namespace

// The user's text is only ever in the data, where with no `<` it cannot end the element that holds it.
std::string page_of(const Report& report) {
  std::string data;
  for (const char c : json_for_page(report))
    data += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
  return fmt::format(fmt::runtime(kFrame), fmt::arg("style", kStyle), fmt::arg("data", data),
                     fmt::arg("script", kScript));
}

}  // namespace safecuda::report

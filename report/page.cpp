#include "report/page.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "report/json.h"

namespace safecuda::report {
namespace {

constexpr std::string_view kFrame =
#include "frame.html.inc"
    ;
constexpr std::string_view kStyle =
#include "style.css.inc"
    ;
constexpr auto kScripts = std::to_array<std::string_view>({
#include "dom.js.inc"
    ,
#include "source.js.inc"
    ,
#include "elements.js.inc"
    ,
#include "launch.js.inc"
    ,
#include "timeline.js.inc"
    ,
#include "fault.js.inc"
    ,
#include "main.js.inc"
});

}  // namespace

// The user's text is only ever in the data, where with no `<` it cannot end the element that holds it.
std::string page_of(const Report& report) {
  std::string data;
  for (const char c : json_for_page(report))
    data += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
  return fmt::format(fmt::runtime(kFrame), fmt::arg("style", kStyle), fmt::arg("data", data),
                     fmt::arg("script", fmt::to_string(fmt::join(kScripts, "\n"))));
}

}  // namespace safecuda::report

// Diagnostics as text for people: a header line, the source with its labels, and remarks.
#pragma once

#include <string>
#include <string_view>

#include "base/diagnostic.h"
#include "base/io/source.h"

namespace safecuda {

enum class Colour : uint8_t { Off, On };

std::string_view name_of(Severity severity);

// Each line of the result ends in a newline.
std::string render(const Diagnostic& diagnostic, const Sources& sources, Colour colour = Colour::Off);
std::string render(const Diagnostics& diagnostics, const Sources& sources, Colour colour = Colour::Off);

// For what happens at a launch, which has no code: the header says only "error" or "warning".
std::string render_without_code(const Diagnostic& diagnostic, const Sources& sources,
                                Colour colour = Colour::Off);

}  // namespace safecuda

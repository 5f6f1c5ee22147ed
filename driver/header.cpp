// A program as a header for C and C++.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "driver/compile.h"
#include "driver/emit.h"
#include "driver/facts.h"
#include "runtime/image/archive.h"

namespace safecuda::driver {
namespace {

using ir::Type;

constexpr size_t kLiteralWidth = 100;

constexpr std::string_view kHeader =
    R"(/* Written by `safecuda build --emit header`, for {arch}. Link with libsafecuda_runtime. */
#ifndef SAFECUDA_HEADER_{name}_{digest}
#define SAFECUDA_HEADER_{name}_{digest}

#include <safecuda.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* Weak, so that all the files which include this share one loaded program. */
extern __attribute__((weak)) safecuda_embedded safecuda_image_{digest};

/* Waits for the queue, and reports a run-time check that has failed. */
static inline safecuda_status {name}_wait(safecuda_queue queue) {{
  const safecuda_program* program = 0;
  const safecuda_status status = safecuda_load_embedded(&safecuda_image_{digest}, &program);
  return status != SAFECUDA_OK ? status : safecuda_wait(program, queue);
}}
{launchers}
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Woverlength-strings"
safecuda_embedded safecuda_image_{digest} = {{
{image},
    {bytes}, 0}};
#pragma GCC diagnostic pop

#ifdef __cplusplus
}}
#endif

#endif
)";

constexpr std::string_view kLauncher = R"(
static inline safecuda_status {function}(
    {parameters}) {{
  const safecuda_argument arguments[] = {{
      {arguments}}};
  const safecuda_program* program = 0;
  const safecuda_status status = safecuda_load_embedded(&safecuda_image_{digest}, &program);
  return status != SAFECUDA_OK ? status : safecuda_launch(safecuda_entry_at(program, {index}), arguments, {count}, queue);
}}
)";

// How C spells a scalar type. Its floats narrower than `float` are passed as one, and rounded.
struct CType {
  std::string name;
  std::string code;
  bool is_exact = true;
};

CType c_type_of(Type type) {
  if (type == Type::Void) return {"void", "SAFECUDA_STRUCT", false};
  if (type == Type::Bool) return {"bool", "SAFECUDA_BOOL"};
  if (type == Type::F64) return {"double", "SAFECUDA_DOUBLE"};
  if (ir::is_float(type)) return {"float", "SAFECUDA_FLOAT", type == Type::F32};
  const bool is_signed = ir::is_signed_integer(type);
  const int bits = 8 * ir::size_of(type);
  return {fmt::format("{}int{}_t", is_signed ? "" : "u", bits),
          fmt::format("SAFECUDA_{}INT{}", is_signed ? "" : "U", bits)};
}

std::string identifier_of(std::string_view text) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  std::string identifier = text.empty() || is_digit(text[0]) ? "scu_" : "";
  for (const char c : text)
    identifier += is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ? c : '_';
  return identifier;
}

// Adjacent string literals, in which the PTX stays legible. An escaped `?` cannot start a trigraph.
std::string literal_of(std::string_view bytes) {
  std::vector<std::string> lines(1);
  for (const char byte : bytes) {
    if (lines.back().size() >= kLiteralWidth || lines.back().ends_with("\\n")) lines.emplace_back();
    if (byte == '\n' || byte == '\t') {
      lines.back() += byte == '\n' ? "\\n" : "\\t";
    } else if (byte < ' ' || byte > '~' || byte == '"' || byte == '\\' || byte == '?') {
      lines.back() += fmt::format("\\{:03o}", static_cast<unsigned char>(byte));
    } else {
      lines.back() += byte;
    }
  }
  return fmt::format("    \"{}\"", fmt::join(lines, "\"\n    \""));
}

struct CParameter {
  std::string declaration;
  std::string argument;
};

// A final underscore keeps a name apart from C's and C++'s keywords and macros, and from the names made here.
CParameter c_parameter_of(const ir::Parameter& parameter) {
  const std::string name = identifier_of(parameter.name) + "_";
  const bool is_struct = runtime::is_struct(parameter);
  const CType type = c_type_of(is_struct ? Type::Void : parameter.fields[0].type);
  const std::string_view qualifier = parameter.is_array() && parameter.writable ? "" : "const ";
  const std::string_view kind = parameter.is_array() ? "SAFECUDA_BUFFER" : "SAFECUDA_SCALAR";
  const auto argument = [&](const std::string& data, const std::string& bytes) {
    return fmt::format("{{{}, {}, {}, {}, 0, 0, 0}}", kind, type.code, data, bytes);
  };
  if (!parameter.is_array() && !is_struct)
    return {fmt::format("{} {}", type.name, name), argument("&" + name, "0")};
  if (!type.is_exact)
    return {fmt::format("{0}void* {1}, size_t {1}bytes", qualifier, name), argument(name, name + "bytes")};
  return {fmt::format("{0}{1}* {2}, size_t {2}count", qualifier, type.name, name),
          argument(name, fmt::format("{0}count * sizeof *{0}", name))};
}

std::string launcher_of(const ir::Plan& plan, std::string_view function, size_t index,
                        std::string_view digest) {
  std::vector<std::string> declarations;
  std::vector<std::string> arguments;
  for (const ir::Parameter& parameter : plan.parameters) {
    auto [declaration, argument] = c_parameter_of(parameter);
    declarations.push_back(std::move(declaration));
    arguments.push_back(std::move(argument));
  }
  declarations.emplace_back("safecuda_queue queue");
  // C has no empty arrays.
  if (arguments.empty()) arguments.emplace_back("{SAFECUDA_INFER, SAFECUDA_STRUCT, 0, 0, 0, 0, 0}");
  return fmt::format(kLauncher, fmt::arg("function", function),
                     fmt::arg("parameters", fmt::join(declarations, ",\n    ")),
                     fmt::arg("arguments", fmt::join(arguments, ",\n      ")), fmt::arg("digest", digest),
                     fmt::arg("index", index), fmt::arg("count", plan.parameters.size()));
}

void compile_every_variant(runtime::EntryImage& entry, const Sources& sources, const Target& target) {
  for (runtime::EntryImage& gate : entry.gate) compile_every_variant(gate, sources, target);
  if (entry.checked.kind != ir::FunctionKind::Kernel) return;
  for (const ir::Variant variant : {ir::Variant::Aligned, ir::Variant::General}) {
    if (variant == ir::Variant::General && entry.alignment.bases.empty()) continue;  // Never chosen.
    entry.variants[static_cast<size_t>(variant)] =
        compile_variant(entry.lowered_as(variant), sources, target, variant);
  }
}

// The runtime library has no compiler.
void compile_all_gpu_code(runtime::Image& image) {
  const Target& target = *find_target(image.arch);
  for (runtime::EntryImage& entry : image.entries) compile_every_variant(entry, image.sources, target);
  for (const std::string& name : runtime::FactKernels::names_for(image, target)) {
    runtime::FactKernelImage& kernel = image.fact_kernels.emplace_back(compile_fact_kernel(name, target));
    compile_every_variant(kernel.entry, kernel.sources, target);
  }
}

}  // namespace

std::string emit_header(runtime::Image image, std::string_view name) {
  compile_all_gpu_code(image);
  const std::string bytes = runtime::to_archive(image);
  const std::string digest = runtime::digest_of(bytes);
  const std::string prefix = identifier_of(name);
  const runtime::Program program(std::move(image));

  // Callers come last, and are the first to pick a name.
  std::set<std::string> taken = {prefix + "_wait"};
  std::string launchers;
  for (size_t i = program.entries().size(); i-- > 0;) {
    const ir::Function& entry = program.entries()[i]->function();
    std::string function = prefix + "_" + identifier_of(runtime::without_template_arguments(entry.name));
    while (!taken.insert(function).second) function += '_';
    launchers.insert(0, launcher_of(entry.plan, function, i, digest));
  }
  return fmt::format(kHeader, fmt::arg("arch", program.target().name), fmt::arg("name", prefix),
                     fmt::arg("digest", digest), fmt::arg("launchers", launchers),
                     fmt::arg("image", literal_of(bytes)), fmt::arg("bytes", bytes.size()));
}

}  // namespace safecuda::driver

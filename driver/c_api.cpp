// The one function of the C API that needs the compiler.
#include "runtime/c_api/c_api.h"

#include "base/io/render.h"
#include "driver/compile.h"

using namespace safecuda;

safecuda_status safecuda_compile(const char* path, const char* text, const safecuda_options* options,
                                 safecuda_program** program) try {
  runtime::require_not_null(static_cast<void*>(program), "`program`");
  *program = nullptr;
  if (text == nullptr) runtime::require_not_null(path, "`path`");
  const auto [arch, kernel, flags] = options == nullptr ? safecuda_options{} : *options;
  const Options chosen{.target = &driver::choose_target(arch == nullptr ? "" : arch),
                       .kernel = kernel == nullptr ? "" : kernel,
                       .auto_sync = (flags & SAFECUDA_NO_AUTO_SYNC) == 0,
                       .deny_runtime_checks = (flags & SAFECUDA_DENY_RUNTIME_CHECKS) != 0,
                       .deny_unsafe = (flags & SAFECUDA_DENY_UNSAFE) != 0};
  const driver::Cache cache =
      (flags & SAFECUDA_NO_CACHE) != 0 ? driver::Cache() : driver::Cache::from_environment();
  driver::Input input{path == nullptr ? "source.scu" : path};
  if (text != nullptr) input.text = text;

  driver::Compilation compilation = driver::compile(input, chosen, cache);
  const std::string messages = render(compilation.diagnostics, compilation.image.sources);
  auto made = std::make_unique<safecuda_program>(driver::load(std::move(compilation.image), cache),
                                                 compilation.diagnostics.all());
  if (!chosen.kernel.empty() && !made->entries.empty())
    made->selected = &driver::selected_entry(made->program, chosen);
  *program = made.release();
  return compilation.accepted() ? SAFECUDA_OK : runtime::fail_with(SAFECUDA_REJECTED, messages);
} catch (...) {
  return runtime::fail_with_current_exception();
}

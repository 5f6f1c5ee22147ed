#include "runtime/c_api/c_api.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "base/error.h"
#include "base/io/render.h"
#include "runtime/cpu/cpu_queue.h"
#include "runtime/devices.h"
#include "runtime/image/archive.h"

namespace safecuda::runtime {
namespace {

static_assert(static_cast<int>(ir::Type::Void) == SAFECUDA_STRUCT &&
              static_cast<int>(ir::Type::E4M3) == SAFECUDA_FP8_E4M3 &&
              static_cast<int>(ir::Type::F64) == SAFECUDA_DOUBLE);

thread_local std::string last_error;

template <typename Item>
const Item* item_at(const std::vector<Item>& items, size_t index) {
  return index < items.size() ? &items[index] : nullptr;
}

safecuda_parameter describe(const ir::Parameter& parameter) {
  return {parameter.name.c_str(),
          is_struct(parameter) ? SAFECUDA_STRUCT : static_cast<safecuda_type>(parameter.fields[0].type),
          static_cast<size_t>(parameter.element_bytes), static_cast<int>(parameter.extents.size()),
          parameter.is_array() && parameter.writable};
}

Argument argument_of(const safecuda_argument& given) {
  if (static_cast<unsigned>(given.type) > SAFECUDA_DOUBLE)
    throw UsageError("an argument's `type` is not a safecuda_type");
  Argument argument{.data = const_cast<void*>(given.data),
                    .bytes = static_cast<int64_t>(std::min<size_t>(given.bytes, INT64_MAX)),
                    .element = static_cast<ir::Type>(given.type)};
  switch (given.kind) {
    case SAFECUDA_INFER: return {};
    case SAFECUDA_SCALAR:
      require_not_null(given.data, "a scalar's `data`");
      argument.kind = Argument::Kind::Bytes;
      return given.type == SAFECUDA_STRUCT ? argument
                                           : Argument::of(ir::load_scalar(argument.element, given.data));
    case SAFECUDA_ARRAY:
      if (given.rank < 1) throw UsageError("an array's `rank` is less than 1");
      require_not_null(given.shape, "an array's `shape`");
      argument.kind = Argument::Kind::Array;
      argument.shape = {given.shape, static_cast<size_t>(given.rank)};
      if (given.strides != nullptr) argument.strides = {given.strides, argument.shape.size()};
      return argument;
    case SAFECUDA_BUFFER: argument.kind = Argument::Kind::Buffer; return argument;
  }
  throw UsageError("an argument's `kind` is not a safecuda_argument_kind");
}

// For the whole process, since a generated header's functions take no program. Zeros mean none.
std::mutex installing;
safecuda_allocator installed_allocator{};

// That allocator, as one queue uses it.
class CallbackAllocator final : public Allocator {
 public:
  void* allocate(const Request& request) override {
    if (!callbacks_) {
      const std::scoped_lock lock(installing);
      callbacks_ = installed_allocator;
    }
    if (callbacks_->allocate == nullptr || (request.capture != 0 && callbacks_->serves_graphs == 0))
      return nullptr;
    void* memory = callbacks_->allocate(callbacks_->context, request.bytes, request.gpu, request.stream);
    if (memory == nullptr) {
      throw LaunchError(fmt::format("cannot allocate {} bytes on GPU {}: the allocator has no memory",
                                    request.bytes, request.gpu));
    }
    given_[memory] = request;
    return memory;
  }

  bool release(void* memory) noexcept override {
    const auto given = given_.extract(memory);
    if (!given || !callbacks_) return false;
    const Request& request = given.mapped();
    callbacks_->release(callbacks_->context, memory, request.bytes, request.gpu, request.stream);
    return true;
  }

 private:
  std::optional<safecuda_allocator> callbacks_;  // Those that were installed at the first request.
  std::map<void*, Request> given_;
};

template <typename Work>
void on_queue(safecuda_queue queue, const Work& work) {
  if (queue.device == SAFECUDA_CUDA) {
    CallbackAllocator allocator;
    with_gpu_queue({queue.stream, kCurrentGpu, &allocator}, work);
  } else if (queue.device == SAFECUDA_CPU) {
    CpuQueue cpu;
    work(cpu);
  } else {
    throw UsageError("the queue's `device` is not a safecuda_device");
  }
}

}  // namespace

safecuda_status fail_with(safecuda_status status, std::string_view message) noexcept {
  try {
    last_error = message;
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";
  }
  return status;
}

safecuda_status fail_with_current_exception() noexcept {
  try {
    throw;
  } catch (const UsageError& error) {
    return fail_with(SAFECUDA_BAD_USAGE, error.what());
  } catch (const LaunchError& error) {
    return fail_with(SAFECUDA_LAUNCH_FAILED, error.what());
  } catch (const std::bad_alloc&) {
    return fail_with(SAFECUDA_LAUNCH_FAILED, "out of memory");
  } catch (const std::system_error& error) {
    return fail_with(SAFECUDA_BAD_USAGE, error.what());
  } catch (const std::exception& error) {
    return fail_with(SAFECUDA_BUG, error.what());
  } catch (...) {
    return fail_with(SAFECUDA_BUG, "an unknown exception");
  }
}

void require_not_null(const void* pointer, std::string_view name) {
  if (pointer == nullptr) throw UsageError(fmt::format("{} is null", name));
}

}  // namespace safecuda::runtime

using namespace safecuda;
using namespace safecuda::runtime;

safecuda_program::safecuda_program(Program loaded, std::span<const Diagnostic> reported)
    : program(std::move(loaded)) {
  for (const Entry* entry : program.entries()) {
    safecuda_entry& handle = entries.emplace_back(safecuda_entry{entry});
    for (const ir::Parameter& parameter : entry->parameters())
      handle.parameters.push_back(describe(parameter));
  }
  const Sources& sources = program.image().sources;
  const auto keep = [&](std::string_view text) { return texts.emplace_back(text).c_str(); };
  for (const Diagnostic& diagnostic : reported) {
    const auto [line, column] = sources.position(diagnostic.span);
    diagnostics.push_back({diagnostic.severity == Severity::Error, keep(name_of(diagnostic.code)),
                           keep(diagnostic.message),
                           sources[diagnostic.span.file ? diagnostic.span.file : FileId{0}].name.c_str(),
                           line, column, keep(render(diagnostic, sources))});
  }
}

const char* safecuda_version() { return SAFECUDA_VERSION; }

const char* safecuda_last_error() { return last_error.c_str(); }

void safecuda_free(safecuda_program* program) { delete program; }

size_t safecuda_diagnostic_count(const safecuda_program* program) {
  return program == nullptr ? 0 : program->diagnostics.size();
}

const safecuda_diagnostic* safecuda_diagnostic_at(const safecuda_program* program, size_t index) {
  return program == nullptr ? nullptr : item_at(program->diagnostics, index);
}

size_t safecuda_entry_count(const safecuda_program* program) {
  return program == nullptr ? 0 : program->entries.size();
}

const safecuda_entry* safecuda_entry_at(const safecuda_program* program, size_t index) {
  return program == nullptr ? nullptr : item_at(program->entries, index);
}

safecuda_status safecuda_find_entry(const safecuda_program* program, const char* name,
                                    const safecuda_entry** entry) try {
  require_not_null(static_cast<void*>(entry), "`entry`");
  *entry = nullptr;
  require_not_null(program, "`program`");
  const Entry* found = program->selected;
  if (name != nullptr || found == nullptr) found = &program->program.entry(name == nullptr ? "" : name);
  *entry = &*std::ranges::find(program->entries, found, &safecuda_entry::entry);
  return SAFECUDA_OK;
} catch (...) {
  return fail_with_current_exception();
}

const char* safecuda_entry_name(const safecuda_entry* entry) {
  return entry == nullptr ? nullptr : entry->entry->function().name.c_str();
}

size_t safecuda_parameter_count(const safecuda_entry* entry) {
  return entry == nullptr ? 0 : entry->parameters.size();
}

const safecuda_parameter* safecuda_parameter_at(const safecuda_entry* entry, size_t index) {
  return entry == nullptr ? nullptr : item_at(entry->parameters, index);
}

safecuda_status safecuda_launch(const safecuda_entry* entry, const safecuda_argument* arguments, size_t count,
                                safecuda_queue queue) try {
  require_not_null(entry, "`entry`");
  if (count != 0) require_not_null(arguments, "`arguments`");
  std::vector<Argument> converted(count);
  std::transform(arguments, arguments + count, converted.begin(), argument_of);
  on_queue(queue, [&](Queue& opened) { entry->entry->launch(converted, opened); });
  return SAFECUDA_OK;
} catch (...) {
  return fail_with_current_exception();
}

safecuda_status safecuda_wait(const safecuda_program* program, safecuda_queue queue) try {
  require_not_null(program, "`program`");
  on_queue(queue, [&](Queue& opened) { program->program.wait(opened); });
  return SAFECUDA_OK;
} catch (...) {
  return fail_with_current_exception();
}

safecuda_status safecuda_set_allocator(const safecuda_allocator* allocator) try {
  if (allocator != nullptr && (allocator->allocate == nullptr || allocator->release == nullptr))
    throw UsageError("an allocator needs both `allocate` and `release`");
  const std::scoped_lock lock(installing);
  installed_allocator = allocator == nullptr ? safecuda_allocator{} : *allocator;
  return SAFECUDA_OK;
} catch (...) {
  return fail_with_current_exception();
}

// Threads that race here each load the image, and all but one drop theirs.
safecuda_status safecuda_load_embedded(safecuda_embedded* embedded, const safecuda_program** program) try {
  require_not_null(embedded, "`embedded`");
  require_not_null(embedded->image, "the image");
  require_not_null(static_cast<void*>(program), "`program`");
  const std::atomic_ref shared(embedded->program);
  safecuda_program* loaded = shared.load();
  if (loaded == nullptr) {
    auto own =
        std::make_unique<safecuda_program>(Program(from_archive<Image>({embedded->image, embedded->bytes})));
    if (shared.compare_exchange_strong(loaded, own.get())) loaded = own.release();
  }
  *program = loaded;
  return SAFECUDA_OK;
} catch (...) {
  return fail_with_current_exception();
}

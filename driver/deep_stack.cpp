#include "driver/deep_stack.h"

#include <pthread.h>

#include <future>
#include <system_error>

#include "ir/evaluate/primitive.h"

namespace safecuda::driver {
namespace {

constexpr size_t kStackBytes = size_t{256} << 20;

using Task = std::packaged_task<void()>;

void* run_task(void* task) {
  const ir::StandardRounding rounding;
  (*static_cast<Task*>(task))();
  return nullptr;
}

}  // namespace

void on_deep_stack(const std::function<void()>& work) {
  Task task(work);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, run_task, &task);
  pthread_attr_destroy(&attributes);
  if (error != 0)
    throw std::system_error(error, std::generic_category(), "cannot start the compiler's thread");
  pthread_join(thread, nullptr);
  task.get_future().get();
}

}  // namespace safecuda::driver

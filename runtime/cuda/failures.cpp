#include "runtime/cuda/failures.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <set>

#include "include/safecuda.h"
#include "runtime/cuda/api.h"

namespace safecuda::runtime::cuda {
namespace {

constexpr size_t kRegisteredBytes = size_t{64} << 10;  // A whole number of pages on every system.
constexpr size_t kPlaceBytes = 128;                    // No two records share a line of a GPU's cache.
static_assert(sizeof(ir::CheckFailure) <= kPlaceBytes);

// glibc lets a handler call `exit` again: it runs the remaining handlers, and takes the new status.
void settle_exit_status(int status, void* /*unused*/) {
  FailureRecords& failures = FailureRecords::of_process();
  // A process that is failing anyway may be fleeing a kernel that never ends.
  if ((status & 0xFF) == 0) failures.wait();
  if (failures.report_untaken() && (status & 0xFF) == 0) std::exit(SAFECUDA_LAUNCH_FAILED);
}

// Where the context is gone or broken, its launches are over too.
void wait_for_contexts_of(const std::vector<FailureRecord*>& records) {
  std::set<unsigned long long> waited;
  for (const FailureRecord* record : records) {
    if (!waited.insert(record->context.id).second) continue;
    if (const ContextScope context(*record); context) api().cuCtxSynchronize();
  }
}

}  // namespace

ContextScope::ContextScope(const FailureRecord& record) {
  CUcontext owner = nullptr;
  CUpointer_attribute name = CU_POINTER_ATTRIBUTE_CONTEXT;
  void* value = static_cast<void*>(&owner);
  entered_ =
      api().cuPointerGetAttributes(1, &name, &value, address_of(record.place.on_host)) == CUDA_SUCCESS &&
      owner != nullptr && api().cuCtxPushCurrent(record.context.handle) == CUDA_SUCCESS;
}

ContextScope::~ContextScope() {
  CUcontext left = nullptr;
  if (entered_) api().cuCtxPopCurrent(&left);
}

bool FailureRecord::has_failed() const { return std::atomic_ref(place.on_host->check).load() != 0; }

// Never destroyed: a program that is itself static may be dropped later.
FailureRecords& FailureRecords::of_process() {
  static auto* const failures = new FailureRecords;
  return *failures;
}

bool FailureRecords::is_inherited() const { return process_ != 0 && process_ != getpid(); }

// The memory is not the driver's, which would unmap it with the context. It is shared so that a fork does not
// move the parent to a copy.
FailureRecord::Place FailureRecords::vacant_place(const Context& context) {
  std::unique_lock lock(mutex_);
  std::vector<FailureRecord::Place>& vacant = vacant_[context.id];
  if (vacant.empty()) {
    lock.unlock();
    void* memory = mmap(nullptr, kRegisteredBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    const CUresult result = api().cuMemHostRegister(memory, kRegisteredBytes, CU_MEMHOSTREGISTER_DEVICEMAP);
    if (result != CUDA_SUCCESS) munmap(memory, kRegisteredBytes);
    check(result, "share host memory with the GPU");
    CUdeviceptr on_gpu = 0;
    check(api().cuMemHostGetDevicePointer(&on_gpu, memory, 0), "share host memory with the GPU");
    lock.lock();
    for (size_t offset = 0; offset < kRegisteredBytes; offset += kPlaceBytes)
      vacant.push_back({new (static_cast<char*>(memory) + offset) ir::CheckFailure, on_gpu + offset});
  }
  const FailureRecord::Place place = vacant.back();
  vacant.pop_back();
  return place;
}

FailureRecord& FailureRecords::open(const Context& context, const void* owner, DescribeFailure describe) {
  const FailureRecord::Place place = vacant_place(context);
  // Handlers run last to first, so this one comes before the driver's own.
  if (process_.exchange(getpid()) == 0) on_exit(settle_exit_status, nullptr);
  const std::scoped_lock lock(mutex_);
  *place.on_host = {.hold = watched_};
  return records_.emplace_back(context, place, std::move(describe), owner);
}

void FailureRecords::close(FailureRecord& record) {
  std::unique_lock taking(taking_);
  std::unique_lock lock(mutex_);
  record.owner = nullptr;
  const bool reports_now = !watched_ && record.has_failed();
  retire_if_done(record);
  lock.unlock();
  taking.unlock();
  if (reports_now) report(take_where([&](const FailureRecord& other) { return &other == &record; }));
}

void FailureRecords::retire_if_done(FailureRecord& record) {
  if (record.owner != nullptr || record.captured || record.has_failed()) return;
  vacant_[record.context.id].push_back(record.place);
  records_.remove_if([&](const FailureRecord& other) { return &other == &record; });
}

std::vector<FailureRecord*> FailureRecords::select(const Filter& filter) {
  std::vector<FailureRecord*> selected;
  const std::scoped_lock lock(mutex_);
  for (FailureRecord& record : records_) {
    if (filter(record)) selected.push_back(&record);
  }
  return selected;
}

std::vector<LaunchFault> FailureRecords::take_where(const Filter& filter) {
  if (is_inherited()) return {};
  const auto failed = [&](const FailureRecord& record) { return filter(record) && record.has_failed(); };
  if (select(failed).empty()) return {};
  const std::scoped_lock taking(taking_);
  const std::vector<FailureRecord*> records = select(failed);
  // The thread that claimed a record may still be filling it, and the launch's others would claim it again.
  wait_for_contexts_of(records);
  std::vector<LaunchFault> faults;
  const std::scoped_lock lock(mutex_);
  for (FailureRecord* record : records) {
    record->taken++;
    faults.push_back(record->describe(std::exchange(*record->place.on_host, {.hold = watched_})));
    retire_if_done(*record);
  }
  return faults;
}

std::vector<LaunchFault> FailureRecords::take(const void* owner) {
  return take_where([&](const FailureRecord& record) { return record.owner == owner; });
}

bool FailureRecords::has_any() { return !is_inherited() && !select(&FailureRecord::has_failed).empty(); }

void FailureRecords::set_watched(bool watched) {
  if (is_inherited()) return;
  const std::scoped_lock lock(mutex_);
  watched_ = watched;
  for (const FailureRecord& record : records_) std::atomic_ref(record.place.on_host->hold) = watched;
}

std::vector<FailureRecords::Held> FailureRecords::held() {
  std::vector<Held> launches;
  const std::scoped_lock lock(mutex_);
  for (const FailureRecord& record : records_) {
    if (record.has_failed() && record.place.on_host->hold != 0)
      launches.push_back({record.place.on_host, record.launcher});
  }
  return launches;
}

// A failure that has been taken meanwhile has left the record ready to hold the next.
void FailureRecords::release(const Held& held) {
  const std::scoped_lock lock(mutex_);
  auto& failure = *static_cast<ir::CheckFailure*>(held.failure);
  if (std::atomic_ref(failure.check) != 0) std::atomic_ref(failure.hold) = 0;
}

void FailureRecords::report(const std::vector<LaunchFault>& faults) {
  for (const LaunchFault& fault : faults) {
    std::fprintf(stderr, "%s\n", fault.what());
    count_as_untaken();
  }
}

void FailureRecords::wait() {
  if (is_inherited()) return;
  const std::scoped_lock taking(taking_);
  wait_for_contexts_of(select([](const FailureRecord& record) { return record.describe != nullptr; }));
}

bool FailureRecords::report_untaken() {
  if (is_inherited()) return false;
  report(take_all());
  return has_lost_one_;
}

}  // namespace safecuda::runtime::cuda

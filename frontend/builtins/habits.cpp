// What to write in place of the names of CUDA's that the language lacks.
#include <algorithm>

#include "frontend/builtins/builtins.h"

namespace safecuda::frontend {
namespace {

// The first entry that starts the name counts.
constexpr std::pair<std::string_view, std::string_view> kReplacements[] = {
    {"atomicAdd", "write `atomic_add(&a[i], x)`"},
    {"atomicSub", "write `atomic_sub(&a[i], x)`"},
    {"atomicMin", "write `atomic_min(&a[i], x)`"},
    {"atomicMax", "write `atomic_max(&a[i], x)`"},
    {"atomicAnd", "write `atomic_and(&a[i], x)`"},
    {"atomicOr", "write `atomic_or(&a[i], x)`"},
    {"atomicXor", "write `atomic_xor(&a[i], x)`"},
    {"atomicExch", "write `atomic_exchange(&a[i], x)`"},
    {"atomicCAS", "write `atomic_cas(&a[i], expected, desired)`"},
    {"atomicInc", "write `atomic_add(&a[i], 1)`, or `take` from a `counter`"},
    {"__shfl_xor", "write `shuffle_xor(x, mask)`: the current group says which lanes take part"},
    {"__shfl_down", "write `shuffle_down(x, distance)`: the current group says which lanes take part"},
    {"__shfl_up", "write `shuffle_up(x, distance)`: the current group says which lanes take part"},
    {"__shfl", "write `shuffle(x, lane)`: the current group says which lanes take part"},
    {"__ballot", "write `ballot(condition)`"},
    {"__all_sync", "write `all(condition)`"},
    {"__any_sync", "write `any(condition)`"},
    {"__match_any", "write `match_any(x)`"},
    {"__activemask", "a collective always has its whole group: `ballot(true)` gives its lanes"},
    {"__syncwarp", "leave it out, since barriers are inserted, or write `sync()` inside `invoke(warp:1)`"},
    {"__threadfence", "give the atomics `release` and `acquire`, or write `sync()`"},
    {"__ldg", "index the array: loads from a `const` array are read-only already"},
    {"__ffs", "write `countr_zero(x) + 1`, for an `x` that is not 0"},
    {"__fdividef", "write `x * fast::rcp(y)`"},
    {"__logf", "write `fast::log2(x) * M_LN2`"},
    {"__sinf", "write `sin(x)`"},
    {"__cosf", "write `cos(x)`"},
    {"__powf", "write `fast::exp2(y * fast::log2(x))`"},
    {"__saturatef", "write `clamp(x, 0, 1)`"},
    {"__umulhi", "write `(uint64_t)a * b >> 32`"},
    {"cooperative_groups", "open a group with `invoke(LEVEL:n) { ... }`"},
    {"dim3", "state the grid on the kernel: `@ {block == (x, y)}`"},
    {"malloc", "there is no heap: declare a local or `SHARED` array"},
    {"memcpy", "copy the elements in a loop, or use `bit_cast`"},
    {"memset", "write the elements in a loop"},
    {"numeric_limits", "write `FLT_MAX`, `INT_MAX`, `INFINITY` or one of their kin"},
    {"is_same", "write `is_same_v<A, B>`"},
    {"nullptr", "a pointer always has an array"},
    {"NULL", "a pointer always has an array"}};

bool is_vector_type(std::string_view name) {
  if (name.starts_with("make_")) name.remove_prefix(5);
  if (name.empty() || name.back() < '2' || name.back() > '4') return false;
  name.remove_suffix(1);
  constexpr std::string_view kBases[] = {"float", "double", "half",         "__half", "int",
                                         "uint",  "char",   "uchar",        "short",  "ushort",
                                         "long",  "ulong",  "__nv_bfloat16"};
  return std::ranges::find(kBases, name) != std::end(kBases);
}

}  // namespace

std::string_view same_builtin_for(std::string_view name) {
  constexpr std::string_view kWrite = "write `";
  for (const auto& [start, fix] : kReplacements) {
    if (name == start && name.starts_with("atomic") && name != "atomicInc")
      return fix.substr(kWrite.size(), fix.find('(') - kWrite.size());
  }
  return {};
}

std::string replacement_for(std::string_view name) {
  if (is_vector_type(name))
    return "use an array or a struct of scalars: a thread's accesses to adjacent elements merge, up to 16 "
           "bytes";
  if (name == "rank" || name == "size")
    return "write `" + std::string(name) + "(thread)`, or name `warp`, `warpgroup`, `block` or `grid`";
  for (const auto& [start, fix] : kReplacements) {
    if (name.starts_with(start)) return std::string(fix);
  }
  return {};
}

}  // namespace safecuda::frontend

#include "frontend/names/suggestions.h"

#include <algorithm>
#include <numeric>

#include "frontend/names/loader.h"

namespace safecuda::frontend {
namespace {

struct Replacement {
  std::string_view start;
  std::string_view fix;
  std::string_view same{};  // The built-in function that takes the same arguments, if there is one.
};

// For the names of CUDA's that the language lacks. The first entry that starts the name counts.
constexpr Replacement kReplacements[] = {
    {"atomicAdd", "write `atomic_add(&a[i], x)`", "atomic_add"},
    {"atomicSub", "write `atomic_sub(&a[i], x)`", "atomic_sub"},
    {"atomicMin", "write `atomic_min(&a[i], x)`", "atomic_min"},
    {"atomicMax", "write `atomic_max(&a[i], x)`", "atomic_max"},
    {"atomicAnd", "write `atomic_and(&a[i], x)`", "atomic_and"},
    {"atomicOr", "write `atomic_or(&a[i], x)`", "atomic_or"},
    {"atomicXor", "write `atomic_xor(&a[i], x)`", "atomic_xor"},
    {"atomicExch", "write `atomic_exchange(&a[i], x)`", "atomic_exchange"},
    {"atomicCAS", "write `atomic_cas(&a[i], expected, desired)`", "atomic_cas"},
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
    {"__threadfence",
     "use `arrive` at a `latch` to find the last block, give atomics `release` and `acquire`, or write "
     "`sync()`"},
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

// The fewest insertions, deletions, changes and swaps of neighbours.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> old(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); i++) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); j++) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

std::string_view most_alike(Scope scope, std::string_view name) {
  constexpr size_t kLongestName = 64;
  constexpr int kMostCandidates = 2000;
  std::pair<size_t, std::string_view> best{name.size() / 4 + 1, {}};
  int left = name.size() <= kLongestName ? kMostCandidates : 0;
  const auto consider = [&](std::string_view other) {
    if (left-- > 0 && other != name && other.size() <= kLongestName)
      best = std::min(best, {edit_distance(name, other), other});
  };
  for (; scope && left > 0; scope = scope->outer) {
    if (!scope->name.empty()) consider(scope->name);
    if (scope->kind != Binding::Kind::Namespace) continue;
    const auto& names = scope->value.as<Namespace*>()->names;
    if (std::ssize(names) > left) continue;
    for (const auto& entry : names) consider(entry.first);
  }
  return best.second;
}

// Empty for any name but one of CUDA's that the language lacks.
std::string replacement_for(std::string_view name) {
  if (is_vector_type(name))
    return "use an array or a struct of scalars: a thread's accesses to adjacent elements merge, up to 16 "
           "bytes";
  if (name == "rank" || name == "size")
    return "write `" + std::string(name) + "(thread)`, or name `warp`, `warpgroup`, `block` or `grid`";
  for (const auto& [start, fix, same] : kReplacements) {
    if (name.starts_with(start)) return std::string(fix);
  }
  return {};
}

std::string_view builtin_for(std::string_view name) {
  const Replacement* known = std::ranges::find(kReplacements, name, &Replacement::start);
  return known == std::end(kReplacements) ? "" : known->same;
}

}  // namespace

void fail_unknown(Context& cx, const Name& name, size_t part) {
  const std::string_view text = name.parts[part].text;
  if (cx.program.tree.skipped_words.contains(text) || cx.program.has_missing_import) abandon(cx);
  std::string fix = replacement_for(text);
  std::optional<Repair> repair;
  if (const Span place = place_of(cx.program.sources, text); place.file && part == 0 && !cx.mode.is_muted()) {
    const std::string_view better = fix.empty() ? most_alike(cx.scope, text) : builtin_for(text);
    if (!better.empty()) repair = Repair{fmt::format("write `{}`", better), {{place, std::string(better)}}};
    if (repair && fix.empty()) fix = fmt::format("did you mean `{}`?", better);
  }
  if (part > 0 && name.parts[0].text == "std" && cx.program.library_files.empty() && library_mentions(text)) {
    fix = "add `import std;`";
    repair = Repair{fix, {{{name.span.file}, "import std;\n"}}};
  }
  if (part == 0 && find_name(cx, text, NameOf::Group))
    fix = fmt::format("the scope of that name has `{0}.id` and `{0}.count`", text);
  Diagnostic error = worded(cx, Code::Name, name.span, "`{}` is not declared",
                            part == 0 ? std::string(text) : quote(cx, name.span), Fix{fix});
  error.repair = std::move(repair);
  report(cx, std::move(error));
  abandon(cx);
}

}  // namespace safecuda::frontend

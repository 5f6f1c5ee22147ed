// Checks, on a function's finished code, that each tile stays with the threads that hold it.
#include <unordered_map>

#include "frontend/tiles/values.h"

namespace safecuda::frontend {
namespace {

// The threads that hold the tiles of a scope.
struct Holder {
  OpId invoke;  // None for the function's body.
  int64_t threads = 0;
  const Holder* parent = nullptr;
};

class TileUses {
 public:
  explicit TileUses(Context& cx) : cx_(cx), function_(cx.function) {}

  void check(const Region& region, const Holder& holder) {
    for (const OpId id : region) {
      const ir::Op& op = function_[id];
      for (const OpId used : op.operands) {
        if (function_[used].is_tile()) check_use(op, used, holder);
      }
      if (op.is_tile()) define(id, holder);
      for (const Region& inner : op.regions)
        check(inner, op.kind == OpKind::Invoke ? *holder_in(id, &holder) : holder);
    }
  }

 private:
  // A call that keeps all the holder's threads together keeps its tiles too.
  const Holder* holder_in(OpId invoke, const Holder* outer) {
    const auto& info = function_[invoke].info<ir::InvokeInfo>();
    const int64_t threads = info.unit == Unit::Thread ? info.size : outer->threads;
    if (info.of_call && threads == outer->threads) return outer;
    return &holders_.emplace_back(Holder{invoke, threads, outer});
  }

  void define(OpId tile, const Holder& holder) {
    owners_[tile] = &holder;
    const ir::Op& op = function_[tile];
    if (ir::element_count(op.shape) <= holder.threads * kMaxTileElementsPerThread) return;
    exceed(cx_, op.span, "a tile has at most {} elements for each thread, and this one of {} is held by {}",
           kMaxTileElementsPerThread, op.shape, holder.threads);
  }

  void check_use(const ir::Op& user, OpId tile, const Holder& holder) {
    if (!is_of(user.kind, ir::OpClass::Variable, ir::OpClass::TilePart) && !is_tile_collective(user.kind) &&
        user.kind != OpKind::Copy)
      return reject(cx_, Code::Type, user.span, "this takes a thread's own values, and not a tile");
    const Holder* owner = owners_.at(tile);
    const Holder* entered = &holder;
    while (entered != owner && entered->parent && entered->parent != owner) entered = entered->parent;
    if (entered == owner || !reported_.insert(entered).second) return;
    const std::string fix =
        "a tile stays with the group that made it: `store` it in a `SHARED` array, and `load` the parts";
    const auto* call = entered->invoke ? &function_[entered->invoke].info<ir::InvokeInfo>() : nullptr;
    if (!call || !call->of_call)
      return reject(cx_, Code::Level, user.span, "this tile belongs to another scope", Fix{fix},
                    Note{function_[tile].span, "it is made here"});
    reject(cx_, Code::Level, function_[entered->invoke].span,
           "{} runs in a narrower group, so no tile passes into or out of it", call->what, Fix{fix});
  }

  Context& cx_;
  const ir::Function& function_;
  std::deque<Holder> holders_;
  std::unordered_map<OpId, const Holder*> owners_;
  std::set<const Holder*> reported_;
};

}  // namespace

void check_tile_uses(Context& cx) { TileUses(cx).check(cx.function.body, {{}, cx.function.plan.threads}); }

}  // namespace safecuda::frontend

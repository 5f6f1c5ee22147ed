// Checks, on a function's finished code, that each tile stays with the threads that hold it.
#include <fmt/format.h>

#include <deque>
#include <unordered_map>

#include "frontend/tiles/tiles.h"

namespace safecuda::frontend {
namespace {

// The threads that hold the tiles of a scope.
struct Holder {
  OpId invoke;  // None for the function's body.
  int64_t threads = 0;
  const Holder* parent = nullptr;
};

bool takes_tiles(const ir::Op& op) {
  return is_of(op.kind, ir::OpClass::Variable, ir::OpClass::TilePart) || is_tile_collective(op.kind);
}

class TileUses {
 public:
  TileUses(Elaborator& elaborator, const ir::Function& function, const std::set<OpId>& call_scopes)
      : elaborator_(elaborator), function_(function), call_scopes_(call_scopes) {}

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
    if (call_scopes_.contains(invoke) && threads == outer->threads) return outer;
    return &holders_.emplace_back(Holder{invoke, threads, outer});
  }

  void define(OpId tile, const Holder& holder) {
    owners_[tile] = &holder;
    const ir::Op& op = function_[tile];
    if (ir::element_count(op.shape) <= holder.threads * kMaxTileElementsPerThread) return;
    elaborator_.program().reporter.exceed(
        op.span,
        fmt::format("a tile has at most {} elements for each thread, and this one of {} is held by {}",
                    kMaxTileElementsPerThread, spell(op.shape), holder.threads));
  }

  void check_use(const ir::Op& user, OpId tile, const Holder& holder) {
    if (!takes_tiles(user))
      return elaborator_.reject(Code::Type, user.span, "this takes a thread's own values, and not a tile");
    const Holder* owner = owners_.at(tile);
    const Holder* entered = &holder;
    while (entered != owner && entered->parent && entered->parent != owner) entered = entered->parent;
    if (entered == owner || !reported_.insert(entered).second) return;
    const bool is_call = call_scopes_.contains(entered->invoke);
    Diagnostic error = make_error(
        Code::Level, is_call ? function_[entered->invoke].span : user.span,
        is_call ? fmt::format("{} runs in a narrower group, so no tile passes into or out of it",
                              function_[entered->invoke].info<ir::InvokeInfo>().what)
                : "this tile belongs to another scope",
        "a tile stays with the group that made it: `store` it in a `SHARED` array, and `load` the parts");
    if (!is_call) error.notes.push_back({function_[tile].span, "it is made here"});
    elaborator_.report(std::move(error));
  }

  Elaborator& elaborator_;
  const ir::Function& function_;
  const std::set<OpId>& call_scopes_;
  std::deque<Holder> holders_;
  std::unordered_map<OpId, const Holder*> owners_;
  std::set<const Holder*> reported_;
};

}  // namespace

void check_tile_uses(Elaborator& elaborator, const ir::Function& function,
                     const std::set<OpId>& call_scopes) {
  const Holder block{{}, function.plan.threads};
  TileUses(elaborator, function, call_scopes).check(function.body, block);
}

}  // namespace safecuda::frontend

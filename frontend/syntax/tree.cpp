#include "frontend/syntax/tree.h"

namespace safecuda::frontend {

std::vector<const Expr*> chain_of(const Expr& expr, std::string_view op) {
  std::vector<const Expr*> chain;
  std::vector<const Expr*> waiting = {&expr};
  while (!waiting.empty()) {
    const Expr* next = waiting.back();
    waiting.pop_back();
    if (next->kind == ExprKind::Binary && next->text == op) {
      waiting.insert(waiting.end(), next->operands.rbegin(), next->operands.rend());
    } else {
      chain.push_back(next);
    }
  }
  return chain;
}

bool is_comma(const Expr& expr) { return expr.kind == ExprKind::Binary && expr.text == ","; }

bool mentions(const Expr& expr, std::string_view name) {
  std::vector<const Expr*> waiting = {&expr};
  while (!waiting.empty()) {
    const Expr* next = waiting.back();
    waiting.pop_back();
    if (next->kind == ExprKind::Name && next->name.is_plain() && next->name.parts[0].text == name)
      return true;
    if (next->lambda && next->lambda->mentioned.contains(name)) return true;
    waiting.insert(waiting.end(), next->operands.begin(), next->operands.end());
  }
  return false;
}

}  // namespace safecuda::frontend

// Terms as signed bit-vectors, each just wide enough for its range, so that nothing wraps by accident.
#include <fmt/format.h>

#include "base/error.h"
#include "checker/smt/encoding.h"

namespace safecuda::checker {
namespace {

unsigned width_of(const z3::expr& value) { return value.get_sort().bv_size(); }

z3::expr resized(const z3::expr& value, unsigned width) {
  const unsigned old = width_of(value);
  return old == width ? value : old < width ? z3::sext(value, width - old) : value.extract(width - 1, 0);
}

class BitVectorEncoding final : public Encoding {
 public:
  using Encoding::Encoding;

 private:
  z3::expr number(Wide value, const z3::expr& like) override { return number(value, width_of(like)); }

  z3::expr number(Wide value, unsigned width) {
    return context_.bv_val(fmt::to_string(floor_mod(value, Wide{1} << width)).c_str(), width);
  }

  z3::expr at(Term term, unsigned width) { return resized((*this)[term], width); }

  z3::expr integer(Term term) override {
    const Node& node = terms_[term];
    const unsigned width = node.range.signed_width();
    return resized(compute(node, width), width);
  }

  // Sums, products, choices and bits are right modulo 2^width, which is enough as the result fits.
  z3::expr compute(const Node& node, unsigned width) {
    const std::vector<Term>& args = node.args;
    switch (node.kind) {
      case Kind::Constant: return number(node.value, width);
      case Kind::Apply: return leaf(node, width);
      case Kind::Sum: return sum(node, width);
      case Kind::Product: {
        z3::expr result = at(args[0], width);
        for (size_t i = 1; i < args.size(); i++) result = result * at(args[i], width);
        return result;
      }
      case Kind::Div:
      case Kind::Mod: return floor_division(node);
      case Kind::Quotient:
      case Kind::Remainder: {
        const unsigned wide = widest(node) + 1;
        const z3::expr a = at(args[0], wide);
        const z3::expr b = at(args[1], wide);
        return z3::ite(b == 0, b, node.kind == Kind::Quotient ? a / b : z3::srem(a, b));
      }
      case Kind::Wrap:
      case Kind::Overflow: {
        const z3::expr low_bits = at(args[0], 8 * ir::size_of(node.type()));
        return ir::is_signed_integer(node.type()) ? low_bits : z3::zext(low_bits, 1);
      }
      case Kind::Min: {
        const z3::expr a = at(args[0], widest(node));
        const z3::expr b = at(args[1], widest(node));
        return z3::ite(a <= b, a, b);
      }
      case Kind::BitAnd: return at(args[0], width) & at(args[1], width);
      case Kind::BitOr: return at(args[0], width) | at(args[1], width);
      case Kind::BitXor: return at(args[0], width) ^ at(args[1], width);
      case Kind::Choice: return z3::ite((*this)[args[0]], at(args[1], width), at(args[2], width));
      case Kind::Table: {
        z3::expr_vector entries(context_);
        for (size_t i = 1; i < args.size(); i++) entries.push_back(at(args[i], width));
        return table((*this)[args[0]], entries);
      }
      case Kind::True:
      case Kind::NotNegative:
      case Kind::Zero:
      case Kind::Not:
      case Kind::And: break;
    }
    throw InternalError("a condition was used as an integer");
  }

  unsigned widest(const Node& node) {
    return std::max(width_of((*this)[node.args[0]]), width_of((*this)[node.args[1]]));
  }

  z3::expr leaf(const Node& node, unsigned width) {
    constexpr unsigned kArgumentWidth =
        122;  // One sort for every application, whatever its arguments' ranges.
    z3::expr_vector args(context_);
    for (const Term arg : node.args) args.push_back(at(arg, kArgumentWidth));
    return bounded(function(fmt::format("leaf{}", node.value), args, context_.bv_sort(width)), node.range);
  }

  z3::expr sum(const Node& node, unsigned width) {
    z3::expr result = number(node.value, width);
    for (size_t i = 0; i < node.args.size(); i++) {
      const z3::expr part = number(magnitude(node.coefficients[i]), width) * at(node.args[i], width);
      result = node.coefficients[i] < 0 ? result - part : result + part;
    }
    return result;
  }

  z3::expr floor_division(const Node& node) {
    const unsigned wide = std::max<unsigned>(width_of((*this)[node.args[0]]), bit_length(node.value) + 1) + 1;
    const z3::expr a = at(node.args[0], wide);
    const z3::expr divisor = number(node.value, wide);
    if ((node.value & (node.value - 1)) == 0) {
      return node.kind == Kind::Div ? z3::ashr(a, bit_length(node.value) - 1) : (a & (divisor - 1));
    }
    const z3::expr rest = z3::smod(a, divisor);
    return node.kind == Kind::Div ? (a - rest) / divisor : rest;
  }
};

}  // namespace

std::unique_ptr<Encoding> bit_vector_encoding(z3::context& context, const Terms& terms) {
  return std::make_unique<BitVectorEncoding>(context, terms);
}

}  // namespace safecuda::checker

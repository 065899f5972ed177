#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

struct ExprNode;

/// A number that may depend on symbols: a size, a float computed from sizes, or a condition on them.
/// Arithmetic follows Python's, and throws where an integer leaves 64 bits. Constants cost no allocation.
///
/// There is no `==` or `<`, on purpose: a question about a size has three answers. Build the condition
/// with `eq` or `lt`, then ask `provably`, or let `ops::decide` take the example's answer under a guard.
class Expr {
 public:
  enum class Type : uint8_t { Bool, Int, Real };

  Expr() = default;
  template <std::integral T>
  Expr(T value) : type_(std::same_as<T, bool> ? Type::Bool : Type::Int), integer_(static_cast<int64_t>(value)) {}
  Expr(double value) : type_(Type::Real), real_(value) {}
  explicit Expr(std::shared_ptr<const ExprNode> node);

  /// A size: an integer that is never negative. Symbols with one name are one symbol.
  static Expr size_symbol(std::string name, std::optional<int64_t> example = std::nullopt);
  /// A number of any sign.
  static Expr number_symbol(std::string name, Type type);

  Type type() const { return type_; }
  bool is_constant() const { return node_ == nullptr; }
  /// True where this is that very constant. False says nothing about a symbolic size.
  bool is(int64_t value) const;
  /// The symbol's name where this is a bare symbol, else null.
  const std::string* symbol_name() const;

  /// The constant's value. These throw on a symbolic expression, and `integer` on a real too.
  int64_t integer() const;
  double real() const;
  bool truth() const;

  /// The constant that this is at the example's sizes; nothing where it depends on data.
  std::optional<Expr> example() const;

  /// Equal for identical expressions, and the same in every process.
  uint64_t hash() const;
  const ExprNode* node() const { return node_.get(); }

 private:
  Type type_ = Type::Int;
  union {
    int64_t integer_ = 0;
    double real_;
  };
  std::shared_ptr<const ExprNode> node_;
};

/// True where both have one canonical form, and so are equal at all sizes.
bool identical(const Expr& a, const Expr& b);
/// True where `condition` holds at all sizes. False means "not known".
bool provably(const Expr& condition);

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr true_div(const Expr& a, const Expr& b);
Expr floor_div(const Expr& a, const Expr& b);
Expr ceil_div(const Expr& a, const Expr& b);
Expr trunc_div(const Expr& a, const Expr& b);
/// Takes the sign of `b`.
Expr mod(const Expr& a, const Expr& b);
Expr power(const Expr& base, const Expr& exponent);
Expr min_of(const Expr& a, const Expr& b);
Expr max_of(const Expr& a, const Expr& b);
Expr abs_of(const Expr& a);
/// The size that two sizes broadcast to. Whether they do broadcast is for the caller to require.
Expr broadcast_size(const Expr& a, const Expr& b);

Expr eq(const Expr& a, const Expr& b);
Expr ne(const Expr& a, const Expr& b);
Expr lt(const Expr& a, const Expr& b);
Expr le(const Expr& a, const Expr& b);
Expr gt(const Expr& a, const Expr& b);
Expr ge(const Expr& a, const Expr& b);
Expr operator!(const Expr& a);
Expr operator&&(const Expr& a, const Expr& b);
Expr operator||(const Expr& a, const Expr& b);
/// Evaluates only the chosen side.
Expr choose(const Expr& condition, const Expr& when_true, const Expr& when_false);

Expr to_bool(const Expr& a);
/// Rounds toward zero.
Expr to_int(const Expr& a);
Expr to_real(const Expr& a);

/// Functions from reals to reals. `Round` sends ties to even; `Float32` rounds to that precision, which
/// is how a trace computes with sizes that it has put into float tensors.
enum class RealFunction : uint8_t { Floor, Ceil, Round, Float32, Sqrt, Exp, Log, Log2, Log10, Sin, Cos, Tanh };
Expr apply(RealFunction function, const Expr& a);

/// "2*batch + 1"
std::string to_string(const Expr& expr);

/// The symbols in `expr`, each once.
std::vector<Expr> symbols_in(const Expr& expr);

}  // namespace lockstep

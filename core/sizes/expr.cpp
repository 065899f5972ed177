#include "core/sizes/expr.h"

#include <algorithm>
#include <bit>
#include <set>

#include "core/error.h"
#include "core/hash.h"
#include "core/sizes/expr_node.h"

// What an expression is, and what is known of a node from its operands.
namespace lockstep {
namespace {

/// No tensor has an axis this long, so `min(size, INT64_MAX)` is `size`.
constexpr int64_t kLargestSize = int64_t{1} << 58;
/// Expressions are walked by recursion.
constexpr int kDeepest = 2000;

__extension__ using Wide = __int128;

/// Sound although it cuts, because arithmetic that leaves 64 bits throws.
Interval clamped(Wide low, Wide high) {
  const auto clamp = [](Wide value) { return static_cast<int64_t>(std::clamp<Wide>(value, INT64_MIN, INT64_MAX)); };
  return {clamp(low), clamp(high)};
}

Interval combine(ExprOp op, Interval a, Interval b) {
  switch (op) {
    case ExprOp::Add: return clamped(Wide{a.low} + b.low, Wide{a.high} + b.high);
    case ExprOp::Mul: {
      const auto [low, high] =
          std::minmax({Wide{a.low} * b.low, Wide{a.low} * b.high, Wide{a.high} * b.low, Wide{a.high} * b.high});
      return clamped(low, high);
    }
    case ExprOp::FloorDiv: {
      if (b.low < 0 || b.high == 0) return {};
      const int64_t smallest = std::max<int64_t>(b.low, 1);  // Division by zero throws.
      return {floor_div(a.low, a.low < 0 ? smallest : b.high).integer(),
              floor_div(a.high, a.high < 0 ? b.high : smallest).integer()};
    }
    case ExprOp::Mod: return b.low >= 0 ? Interval{0, std::max<int64_t>(b.high - 1, 0)} : Interval{};
    case ExprOp::Min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case ExprOp::Max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case ExprOp::Broadcast:
    case ExprOp::Choose: return {std::min(a.low, b.low), std::max(a.high, b.high)};
    default: return {};
  }
}

Interval interval_from_operands(const ExprNode& node) {
  const size_t first = node.op == ExprOp::Choose ? 1 : 0;
  if (node.type != Expr::Type::Int || node.operands.size() < first + 2) return {};
  Interval interval = interval_of(node.operands[first]);
  for (size_t i = first + 1; i < node.operands.size(); ++i) {
    interval = combine(node.op, interval, interval_of(node.operands[i]));
  }
  return interval;
}

std::optional<Expr> example_from_operands(const ExprNode& node) {
  if (node.op == ExprOp::Choose) {
    const std::optional<Expr> condition = node.operands[0].example();
    return condition ? node.operands[condition->truth() ? 1 : 2].example() : std::nullopt;
  }
  std::vector<Expr> examples;
  for (const Expr& operand : node.operands) {
    const std::optional<Expr> example = operand.example();
    // A false operand settles an "and", and a true one an "or", whatever the others are.
    const bool is_junction = node.op == ExprOp::And || node.op == ExprOp::Or;
    if (example && is_junction && example->truth() == (node.op == ExprOp::Or)) return example;
    if (example) examples.push_back(*example);
  }
  if (examples.size() < node.operands.size()) return std::nullopt;
  try {
    return compose(node.op, examples);
  } catch (const Error&) {
    return std::nullopt;  // A division by zero, say, on a branch that the example does not take.
  }
}

Expr make_symbol(std::string name, Expr::Type type, Interval interval, std::optional<Expr> example) {
  const uint64_t hash = hash_bytes(name.data(), name.size());
  return Expr(std::make_shared<const ExprNode>(ExprNode{
      .type = type, .name = std::move(name), .interval = interval, .example = std::move(example), .hash = hash}));
}

void collect_symbols(const Expr& expr, std::set<uint64_t>& seen, std::vector<Expr>& symbols) {
  if (expr.is_constant() || !seen.insert(expr.hash()).second) return;
  if (expr.symbol_name() != nullptr) symbols.push_back(expr);
  for (const Expr& operand : expr.node()->operands) collect_symbols(operand, seen, symbols);
}

}  // namespace

Expr::Expr(std::shared_ptr<const ExprNode> node) : type_(node->type), node_(std::move(node)) {}

Expr Expr::size_symbol(std::string name, std::optional<int64_t> example) {
  return make_symbol(std::move(name), Type::Int, {0, kLargestSize}, example);
}

Expr Expr::number_symbol(std::string name, Type type) { return make_symbol(std::move(name), type, {}, std::nullopt); }

bool Expr::is(int64_t value) const {
  return is_constant() && (type_ == Type::Real ? real_ == static_cast<double>(value) : integer_ == value);
}

const std::string* Expr::symbol_name() const { return has_op(*this, ExprOp::Symbol) ? &node_->name : nullptr; }

int64_t Expr::integer() const {
  if (!is_constant()) throw Error::unsupported("{} is known only at run time, where a fixed integer is needed", *this);
  if (type_ == Type::Real) throw Error::bad_input("expected an integer, but got {}", *this);
  return integer_;
}

double Expr::real() const {
  if (!is_constant()) throw Error::unsupported("{} is known only at run time, where a fixed number is needed", *this);
  return type_ == Type::Real ? real_ : static_cast<double>(integer_);
}

bool Expr::truth() const { return real() != 0; }

std::optional<Expr> Expr::example() const { return is_constant() ? *this : node_->example; }

uint64_t Expr::hash() const {
  if (!is_constant()) return node_->hash;
  const auto bits = type_ == Type::Real ? std::bit_cast<uint64_t>(real_) : static_cast<uint64_t>(integer_);
  return hash_combine(static_cast<uint64_t>(type_), bits);
}

bool identical(const Expr& a, const Expr& b) {
  if (a.type() != b.type() || a.hash() != b.hash() || a.is_constant() != b.is_constant()) return false;
  if (a.node() == b.node()) return true;  // Constants of one type never share a hash.
  const ExprNode& left = *a.node();
  const ExprNode& right = *b.node();
  // The operands' hashes stand for the operands: comparing shared parts again could take exponential time.
  return left.op == right.op && left.name == right.name &&
         std::equal(left.operands.begin(), left.operands.end(), right.operands.begin(), right.operands.end(),
                    [](const Expr& x, const Expr& y) { return x.hash() == y.hash(); });
}

bool provably(const Expr& condition) { return condition.is_constant() && condition.truth(); }

std::vector<Expr> symbols_in(const Expr& expr) {
  std::set<uint64_t> seen;
  std::vector<Expr> symbols;
  collect_symbols(expr, seen, symbols);
  return symbols;
}

std::vector<Expr> operands_under(ExprOp op, const Expr& expr) {
  return has_op(expr, op) ? expr.node()->operands : std::vector<Expr>{expr};
}

void sort_by_hash(std::vector<Expr>& operands) {
  std::sort(operands.begin(), operands.end(), [](const Expr& a, const Expr& b) { return a.hash() < b.hash(); });
}

Interval interval_of(const Expr& expr) {
  if (expr.type() == Expr::Type::Real) return {};
  return expr.is_constant() ? Interval{expr.integer(), expr.integer()} : expr.node()->interval;
}

Expr make_node(ExprOp op, Expr::Type type, std::vector<Expr> operands) {
  ExprNode node{.op = op, .type = type, .operands = std::move(operands)};
  node.hash = hash_combine(static_cast<uint64_t>(op) + 16, static_cast<uint64_t>(type));
  for (const Expr& operand : node.operands) {
    node.hash = hash_combine(node.hash, operand.hash());
    if (!operand.is_constant()) node.depth = std::max(node.depth, operand.node()->depth + 1);
  }
  if (node.depth > kDeepest) throw Error::bad_input("an expression of sizes is nested deeper than {}", kDeepest);
  node.interval = interval_from_operands(node);
  node.example = example_from_operands(node);
  return Expr(std::make_shared<const ExprNode>(std::move(node)));
}

}  // namespace lockstep

#include "parity/trials/size_search.h"

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "core/sizes/expr_node.h"
#include "ops/structure/ops.h"
#include "parity/trials/graph_facts.h"
#include "runtime/planning/liveness.h"

namespace lockstep::parity {
namespace {

/// Within this of the example every size is looked at, which finds the remainders that a condition may ask for.
constexpr int64_t kNear = 16;

/// The comparisons of sizes in some expressions, and those that a minimum or a maximum makes.
class Comparisons {
 public:
  void add(const Expr& expr) {
    const ExprNode* const node = expr.node();
    if (node == nullptr || !seen_.insert(node).second) return;
    if (node->op == ExprOp::Eq || node->op == ExprOp::Lt || node->op == ExprOp::Le) keep(expr);
    if (node->op == ExprOp::Min || node->op == ExprOp::Max) keep(le(node->operands.front(), node->operands.back()));
    for (const Expr& operand : node->operands) add(operand);
  }

  const std::vector<Expr>& list() const { return list_; }

 private:
  void keep(const Expr& condition) {
    // One that depends on data has no example.
    if (!condition.is_constant() && condition.example() && hashes_.insert(condition.hash()).second)
      list_.push_back(condition);
  }

  std::unordered_set<const ExprNode*> seen_;
  std::unordered_set<uint64_t> hashes_;
  std::vector<Expr> list_;
};

/// Within one model only branches count: both sides clamp a size alike, and the mappings' tests hold them to that.
Comparisons comparisons_in(const Sides& sides) {
  Comparisons comparisons;
  for (const Side* side : sides.with_graphs()) {
    for_each_node(side->subject().graph->graph->main(), [&](const Node& node) {
      // The reference takes the other side of what its own graph guards.
      const bool is_check = &node.op() == &ops::check_op();
      const bool counts = sides.is_one_model
                              ? &node.op() == &ops::literal_op() && node.output().dtype() == DType::Bool
                              : !is_check || (side == &sides.reference && ops::CheckAttributes::of(node).guard);
      for (const Attribute& attribute : counts ? node.attributes() : Attributes()) {
        for (const Expr& item : attribute.items) comparisons.add(item);
      }
    });
  }
  return comparisons;
}

std::optional<bool> truth_at(const Expr& condition, const SizeChoice& sizes) {
  try {
    const Expr value = to_bindings(sizes).substitute(condition);
    return value.is_constant() ? std::optional(value.truth()) : std::nullopt;
  } catch (const Error&) {
    // It divides by zero there.
    return std::nullopt;
  }
}

void add_constants(const Expr& expr, std::vector<int64_t>& constants) {
  if (expr.is_constant() && expr.type() == Expr::Type::Int && expr.integer() != INT64_MIN)
    constants.push_back(std::abs(expr.integer()));
  if (expr.is_constant()) return;
  for (const Expr& operand : expr.node()->operands) add_constants(operand, constants);
}

/// The value of one symbol nearest to the example's at which the condition turns.
std::optional<int64_t> turning_point(const Expr& condition, SizeChoice sizes, const std::string& symbol,
                                     int64_t largest) {
  const int64_t start = sizes.at(symbol);
  const std::optional<bool> before = truth_at(condition, sizes);
  const auto turns = [&](int64_t size) {
    sizes[symbol] = size;
    return before && size <= largest && truth_at(condition, sizes) == !*before;
  };
  std::vector<int64_t> candidates;
  for (int64_t step = 1; step <= kNear; ++step) candidates.insert(candidates.end(), {start + step, start - step});
  if (condition.node()->depth < kNear) add_constants(condition, candidates);
  candidates.insert(candidates.end(), {largest, 1});
  std::erase_if(candidates, [](int64_t size) { return size < 1; });
  // Few models take an empty input, so it comes last.
  candidates.push_back(0);
  const auto found = std::ranges::find_if(candidates, turns);
  if (found == candidates.end()) return std::nullopt;
  int64_t near = start;
  int64_t far = *found;
  while (std::abs(far - near) > 1) {
    const int64_t middle = (near + far) / 2;
    (turns(middle) ? far : near) = middle;
  }
  return far;
}

double input_elements(const Subject& subject, const SizeChoice& sizes) {
  const Bindings bindings = to_bindings(sizes);
  double total = 0;
  for (const ModelInput& input : subject.inputs)
    total += to_real(bindings.substitute(product(input.type.shape))).real();
  return total;
}

}  // namespace

void search_sizes(const Trials& trials, const SizeChoice& example, const std::set<SizeChoice>& tried,
                  const std::function<bool(const SizeChoice&)>& attempt) {
  if (example.empty()) return;
  const Sides& sides = trials.sides();
  const Subject& reference = sides.reference.subject();
  const double most =
      std::max(static_cast<double>(trials.policy().most_elements), 4 * input_elements(reference, example));
  const Comparisons comparisons = comparisons_in(sides);
  std::set<SizeChoice> offered = tried;
  for (const Expr& condition : comparisons.list()) {
    for (const Expr& symbol : symbols_in(condition)) {
      const std::string& name = *symbol.symbol_name();
      const auto has_turned = [&](const SizeChoice& sizes) {
        return truth_at(condition, sizes) != truth_at(condition, example);
      };
      if (!example.contains(name) || (sides.is_one_model && std::ranges::any_of(tried, has_turned))) continue;
      const std::optional<int64_t> turn = turning_point(condition, example, name, trials.policy().largest_size);
      const bool is_branch = condition.node()->op == ExprOp::Eq || sides.is_one_model;
      // ONNX Runtime crashes on some empty tensors, so only a branch between two models is worth one.
      if (!turn || (*turn == 0 && (!is_branch || sides.is_one_model))) continue;
      // Two models may turn at different sizes, so the last before the turn counts too.
      for (const int64_t size : {*turn, *turn + (*turn > example.at(name) ? -1 : 1)}) {
        SizeChoice sizes = example;
        sizes[name] = size;
        if ((size != *turn && is_branch) || input_elements(reference, sizes) > most || !offered.insert(sizes).second)
          continue;
        if (!attempt(sizes)) return;
      }
    }
  }
}

double products_at(const Sides& sides, const SizeChoice& sizes) {
  int64_t weights = 0;
  for (const Side* side : sides.with_graphs()) weights = std::max(weights, weight_count(*side->subject().graph));
  return static_cast<double>(weights) * input_elements(sides.reference.subject(), sizes);
}

std::vector<SizeChoice> long_sizes(const Trials& trials, const SizeChoice& example, const std::string& name) {
  const Sides& sides = trials.sides();
  const Policy& policy = trials.policy();
  const auto counts_positions = [&](const Side* side) { return position_sizes(*side->subject().graph).contains(name); };
  const bool is_blind = !sides.reference.subject().graph || !sides.other.subject().graph;
  if (sides.is_one_model || !(is_blind || std::ranges::any_of(sides.with_graphs(), counts_positions))) return {};
  // Without a graph nothing tells the work, so the inputs stay small.
  const auto most = static_cast<double>(is_blind ? policy.most_elements / 32 : policy.most_elements);
  std::vector<SizeChoice> choices;
  for (int64_t size = policy.long_size; size > 2 * example.at(name); size = size * 2 / 3) {
    SizeChoice sizes = example;
    sizes[name] = size;
    if (input_elements(sides.reference.subject(), sizes) <= most &&
        products_at(sides, sizes) <= policy.affordable_products)
      choices.push_back(std::move(sizes));
  }
  return choices;
}

}  // namespace lockstep::parity

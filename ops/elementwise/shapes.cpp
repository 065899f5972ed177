#include <array>

#include "ops/elementwise/formulas.h"
#include "ops/elementwise/rules.h"
#include "ops/formula_list.h"
#include "ops/shape_rule.h"

namespace lockstep::ops {
namespace {

template <typename... Formulas>
bool is_predicate(Formula formula, FormulaList<Formulas...> /*all*/) {
  constexpr std::array kPredicates = {Formulas::kPredicate...};
  return kPredicates.at(static_cast<size_t>(formula));
}

}  // namespace

TensorTypes elementwise_shape(const Node& node) {
  const Values& operands = node.inputs();
  const int typed_by = node.op().typed_by;
  if (typed_by > 0) require_dtype(node, operands.front(), DType::Bool);
  require_same_dtype(node, Values(operands.begin() + typed_by, operands.end()));
  Shape shape = operands.front().shape();
  for (size_t i = 1; i < operands.size(); ++i) shape = broadcast_shapes(node, shape, operands[i].shape());
  return {{is_predicate(formula_of(node.op()), AllFormulas{}) ? DType::Bool : operands.back().dtype(), shape}};
}

}  // namespace lockstep::ops

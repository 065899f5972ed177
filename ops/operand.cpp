#include "ops/operand.h"

#include <algorithm>

#include "ops/build.h"
#include "ops/elementwise/ops.h"

namespace lockstep {

Values ops::materialize(std::initializer_list<Operand> operands, int typed_by) {
  const auto* model = std::find_if(operands.begin() + std::max(typed_by, 0), operands.end(),
                                   [](const Operand& operand) { return static_cast<bool>(operand.value()); });
  if (model == operands.end()) throw Error::internal("an elementwise op needs a tensor to take its dtype from");
  Values values;
  for (const Operand& operand : operands) {
    values.push_back(operand.is_number() ? scalar_like(model->value(), operand.number()) : operand.value());
  }
  return values;
}

Value operator+(Value a, const ops::Operand& b) { return ops::add(a, b); }
Value operator-(Value a, const ops::Operand& b) { return ops::sub(a, b); }
Value operator*(Value a, const ops::Operand& b) { return ops::mul(a, b); }
Value operator/(Value a, const ops::Operand& b) { return ops::div(a, b); }
Value operator+(const Expr& a, Value b) { return ops::add(a, b); }
Value operator-(const Expr& a, Value b) { return ops::sub(a, b); }
Value operator*(const Expr& a, Value b) { return ops::mul(a, b); }
Value operator/(const Expr& a, Value b) { return ops::div(a, b); }
Value operator-(Value a) { return ops::neg(a); }

}  // namespace lockstep

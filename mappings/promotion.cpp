#include "mappings/promotion.h"

#include <array>
#include <optional>

#include "mappings/source_tensor.h"
#include "ops/build.h"

namespace lockstep {
namespace {

/// Bool, integer, floating, complex.
int category_of(DType dtype) {
  if (dtype == DType::Bool) return 0;
  if (is_integer(dtype)) return 1;
  return is_floating(dtype) ? 2 : 3;
}

bool is_wide_unsigned(DType dtype) { return is_unsigned(dtype) && dtype != DType::U8; }

DType complex_of(DType real) { return real == DType::F64 ? DType::C128 : DType::C64; }

/// The promoted dtypes of the tensors with axes, of those of rank 0, and of the numbers.
using Tiers = std::array<std::optional<DType>, 3>;

void add_to(std::optional<DType>& tier, DType dtype) { tier = tier ? promote_types(*tier, dtype) : dtype; }

void add_operand(Tiers& tiers, const SourceValue& operand) {
  if (operand.is_none()) return;
  if (operand.is_sequence()) {
    for (const SourceValue& item : operand.items()) add_operand(tiers, item);
  } else if (operand.kind() == SourceValue::Kind::Complex) {
    add_to(tiers[2], DType::C64);
  } else if (operand.is_number()) {
    add_to(tiers[2], default_dtype_of(operand.number()));
  } else if (const TensorType& type = operand.tensor()->type(); operand.tensor()->wrapped) {
    add_to(tiers[2], std::array{DType::Bool, DType::I64, DType::F32, DType::C64}[category_of(type.dtype)]);
  } else {
    add_to(tiers[type.rank() == 0 ? 1 : 0], type.dtype);
  }
}

std::optional<DType> combine(std::optional<DType> higher, std::optional<DType> lower) {
  if (!higher || !lower) return higher ? higher : lower;
  if (category_of(*lower) <= category_of(*higher)) return higher;
  // A complex number does not widen a floating tensor: it only makes it complex.
  if (is_complex(*lower) && is_floating(*higher)) return complex_of(*higher);
  return lower;
}

}  // namespace

DType promote_types(DType a, DType b) {
  if (a == b) return a;
  if (a > b) std::swap(a, b);
  if ((is_wide_unsigned(a) || is_wide_unsigned(b)) && !is_floating(b)) {
    throw Error::bad_input("PyTorch does not promote {} with {}", a, b);
  }
  if (is_complex(b) && real_dtype(a) == DType::F64) return DType::C128;
  if (a == DType::U8 && b == DType::I8) return DType::I16;
  if (a == DType::F16 && b == DType::BF16) return DType::F32;
  return b;
}

DType result_type(const SourceValues& operands) {
  Tiers tiers;
  for (const SourceValue& operand : operands) add_operand(tiers, operand);
  const std::optional<DType> dtype = combine(tiers[0], combine(tiers[1], tiers[2]));
  if (!dtype) throw Error::bad_input("expected at least one tensor or number");
  return *dtype;
}

bool can_cast(DType from, DType to) { return category_of(from) <= category_of(to); }

DType floating_dtype(DType dtype) { return category_of(dtype) < 2 ? DType::F32 : dtype; }

DType compute_dtype(DType dtype) { return is_half(dtype) ? DType::F32 : dtype; }

DType default_dtype_of(const Expr& number) {
  if (number.type() == Expr::Type::Bool) return DType::Bool;
  return number.type() == Expr::Type::Int ? DType::I64 : DType::F32;
}

Value value_as(Graph& graph, const SourceValue& operand, DType dtype) {
  if (operand.is_none()) return {};
  if (operand.is_number()) return ops::to_dtype(ops::scalar(graph, operand.number(), real_dtype(dtype)), dtype);
  if (operand.kind() != SourceValue::Kind::Complex) return ops::to_dtype(operand.value(), dtype);
  const Tensor number(DType::C128, {});
  *number.data<std::complex<double>>() = operand.complex_number();
  return graph.constant(number.to(dtype));
}

}  // namespace lockstep

#include "mappings/aten/complex_math.h"
#include "mappings/aten/layers.h"
#include "mappings/aten/operands.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/movement/ops.h"
#include "ops/normalization/compose.h"

namespace lockstep::aten {
namespace {

Value matmul(Call& call) {
  const Value a = call.tensor("self");
  const DType dtype = call.optional_dtype("out_dtype").value_or(a.dtype());
  const Value b = call.tensor(name_at(call, 1));
  return dtype == a.dtype() ? matrix_product(a, b) : matrix_product(ops::to_dtype(a, dtype), ops::to_dtype(b, dtype));
}

Value linear(Call& call) {
  return linear_layer(call.tensor("input"), call.tensor("weight"), call.optional_tensor("bias"));
}

Value outer_product(Value a, Value b) { return times(ops::unsqueezed(a, 1), b); }

Value summed_products(Value a, Value b) {
  return matrix_product(ops::flattened(ops::transposed(a, 0, 1), 1), ops::flattened(b, 0, 1));
}

/// `beta * self + alpha * product(first, second)`. As in BLAS, a `beta` of zero hides even NaN, though not from
/// the gradient.
Mapping accumulating(Value (*product)(Value, Value)) {
  return [product](Call& call) {
    const std::string_view first = name_at(call, 1);
    const std::string_view second = name_at(call, 2);
    const DType dtype = call.optional_dtype("out_dtype").value_or(call.result_type({"self", first, second}));
    const Operands operands(call, dtype);
    const auto scaled = [&](Value x, std::string_view factor) {
      return is_one(call, factor) ? x : times(x, operands[factor]);
    };
    // A bias of one row makes this a linear layer, whose weights are worth keeping narrow.
    const bool is_layer = is_one(call, "alpha") && is_one(call, "beta") && call.tensor("self").rank() == 1;
    const auto tensor = [&](std::string_view name) { return is_layer ? call.tensor_as(name, dtype) : operands[name]; };
    const Value y = scaled(product(tensor(first), tensor(second)), "alpha");
    const Value self = tensor("self");
    const Value sum = plus(y, scaled(self, "beta"));
    const bool hidden = call.is_number("beta") && provably(eq(to_real(call.number("beta")), 0.0));
    return operands.rounded(hidden ? ops::redirect(y, sum) : sum);
  };
}

Value outer(Call& call) {
  const Values vectors = call.promoted({"self", "vec2"});
  return outer_product(with_rank(call, vectors[0], 1), with_rank(call, vectors[1], 1));
}

Value inner(Call& call) {
  const Value a = call.tensor("self");
  const Value b = call.tensor("other");
  if (a.rank() == 0 || b.rank() == 0) {
    const Values factors = call.promoted({"self", "other"});
    return times(factors[0], factors[1]);
  }
  Shape shape(a.shape().begin(), a.shape().end() - 1);
  shape.insert(shape.end(), b.shape().begin(), b.shape().end() - 1);
  return ops::reshaped(linear_layer(a, b.rank() > 2 ? ops::flattened(b, 0, -2) : b, {}), shape);
}

Value vecdot(Call& call) {
  const Operands operands = Operands::promoted(call, {"x", "y"});
  const Value products = times(conjugate(operands["x"]), operands["y"]);
  return operands.rounded(Reduced::of(call, products).sum(products));
}

/// From left to right, which is PyTorch's order but for rounding.
Value chain(Call& call) {
  const Values matrices = call.tensors(name_at(call, 0));
  if (matrices.empty()) throw Error::bad_input("{} needs at least one matrix", call.op());
  Value y = ops::at_least_f32(matrices.front());
  for (size_t i = 1; i < matrices.size(); ++i) y = matrix_product(y, ops::at_least_f32(matrices[i]));
  return ops::to_dtype(y, matrices.front().dtype());
}

Value bilinear(Call& call) {
  const Operands operands = Operands::promoted(call, {"input1", "input2", "weight"});
  const Value weight = with_rank(call, operands["weight"], 3);
  // The first input is summed over before the second is met, as in PyTorch, since that decides where infinities cancel.
  const Value flat = linear_layer(operands["input1"], ops::flattened(ops::permuted(weight, {2, 0, 1}), 0, 1), {});
  Shape matrices = flat.shape();
  matrices.back() = weight.size(2);
  matrices.push_back(weight.size(0));
  const Value y =
      ops::squeezed(matrix_product(ops::unsqueezed(operands["input2"], -2), ops::reshaped(flat, matrices)), -2);
  return operands.rounded(operands["bias"] ? plus(y, operands["bias"]) : y);
}

/// The experts of a mixture: the rows up to each offset meet a matrix of their own. Those beyond the last give zeros.
Value grouped_product(Call& call) {
  const Value rows = call.tensor("self");
  const Value matrices = call.tensor("mat2");
  if (matrices.rank() != 3) throw Error::unsupported("it is supported on a batch of matrices, not on {}", matrices);
  if (!call.has("offs")) return matrix_product(rows, matrices);
  const int64_t groups = ops::fix_size(call.graph(), matrices.size(0), "each group is a product of its own");
  const std::vector<Expr> ends = call.sizes("offs");
  if (rows.rank() != 2 || std::ssize(ends) != groups)
    throw Error::bad_input("{} offsets do not divide {} among {}", ends.size(), rows, matrices);
  Values parts;
  Expr start = 0;
  for (int64_t group = 0; group < groups; ++group) {
    const Expr end = min_of(ends[group], rows.size(0));
    ops::check_that(call.graph(), le(start, end), "the offsets of a grouped product must not fall");
    parts.push_back(matrix_product(ops::narrowed(rows, 0, start, end - start), ops::selected(matrices, 0, group)));
    start = end;
  }
  parts.push_back(ops::filled(call.graph(), {rows.size(0) - start, matrices.size(2)}, 0, rows.dtype()));
  return ops::reshaped(ops::concatenated(parts, 0), {rows.size(0), matrices.size(2)});
}

/// A linear layer whose weights are i8, with a scale for each output.
Value int8_weight_product(Call& call) {
  const Operands in = Operands::promoted(call, {"self"});
  return in.rounded(linear_layer(in["self"], in["mat2"], {}) * in["scales"]);
}

void add_matrix_products(MappingTable& table) {
  table.add({"aten::matmul", "aten::linalg_matmul", "aten::mm", "aten::bmm", "aten::mv", "aten::dot"}, matmul);
  table.add("aten::vdot",
            [](Call& call) { return matrix_product(conjugate(call.tensor("self")), call.tensor("other")); });
  table.add("aten::_grouped_mm", grouped_product);
  table.add("aten::_weight_int8pack_mm", int8_weight_product);
  table.add("aten::linear", linear);
  table.add({"aten::addmm", "aten::addmv", "aten::baddbmm"}, accumulating(matrix_product));
  table.add("aten::addbmm", accumulating(summed_products));
  table.add("aten::addr", accumulating(outer_product));
  table.add({"aten::outer", "aten::ger"}, outer);
  table.add("aten::inner", inner);
  table.add("aten::linalg_vecdot", vecdot);
  table.add({"aten::chain_matmul", "aten::linalg_multi_dot"}, chain);
  table.add("aten::bilinear", bilinear);
}

const MappingGroup kMatrixProducts(add_matrix_products);

}  // namespace
}  // namespace lockstep::aten

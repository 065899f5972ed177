// An integer result leaves no room for rounding, so these take their float32 steps in the order of ONNX Runtime's
// kernels. That includes whether the zero point is added before the rounding or after it.

#include "mappings/onnx/extensions/quantization.h"

#include <algorithm>

#include "mappings/onnx/activations.h"
#include "mappings/onnx/extensions/signature.h"
#include "mappings/onnx/pooling.h"
#include "mappings/onnx/products.h"
#include "ops/elementwise/ops.h"
#include "ops/normalization/ops.h"
#include "ops/reduction/ops.h"

namespace lockstep::onnx {

Value dequantized_product(const Quantized& a, const Quantized& b) {
  return numpy_product(a.codes, b.codes, [&](Value left, Value right) {
    const Value sums = integer_product(left, a.zero_point, right, b.zero_point);
    return ops::to_dtype(sums, DType::F32) * (widened(per_axis(a.scale, 0, 2)) * widened(per_axis(b.scale, 1, 2)));
  });
}

namespace {

/// The tensor at `position`, and the one scale and zero point that follow it.
Quantized operand_at(Call& call, size_t position) {
  return {input(call, position), as_scalar(input(call, position + 1)), as_scalar(input(call, position + 2))};
}

Value offsets(const Quantized& x) { return centred(x.codes, x.zero_point, DType::F32); }

Value zero_of(Value scale, Value zero_point) {
  return zero_point ? ops::to_dtype(zero_point, DType::F32) : ops::zeros_like(scale);
}

/// How a node quantizes its result.
class Result {
 public:
  Result(Call& call, Value like)
      : scale(as_scalar(call.tensor("y_scale"))),
        zero(zero_of(scale, as_scalar(call.optional_tensor("y_zero_point")))),
        dtype_(like.dtype()) {}

  Value of_real(Value y) const { return ops::quantize(y, scale, ops::to_dtype(zero, dtype_), {.dtype = dtype_}); }
  Value of_offsets(Value y) const { return saturated(y, zero, dtype_); }
  Value of_steps(Value y) const { return saturated(y, {}, dtype_); }

  Value scale;
  Value zero;

 private:
  DType dtype_;
};

/// `a * b + c` with one rounding.
Value multiply_add(Value a, Value b, Value c) {
  const auto wide = [](Value x) { return ops::to_dtype(x, DType::F64); };
  return ops::to_dtype(wide(a) * wide(b) + wide(c), DType::F32);
}

Value add(Call& call) {
  Quantized a = operand_at(call, 0);
  Quantized b = operand_at(call, 3);
  if (product(a.codes.shape()).is(1) && !product(b.codes.shape()).is(1)) std::swap(a, b);
  const Result y(call, a.codes);
  const Value a_ratio = a.scale / y.scale;
  const Value b_ratio = b.scale / y.scale;
  const Value shift =
      y.zero - multiply_add(a_ratio, zero_of(a.scale, a.zero_point), b_ratio * zero_of(b.scale, b.zero_point));
  return y.of_steps(multiply_add(a.codes, a_ratio, multiply_add(b.codes, b_ratio, shift)));
}

Value mul(Call& call) {
  const Quantized a = operand_at(call, 0);
  const Quantized b = operand_at(call, 3);
  const Result y(call, a.codes);
  return y.of_steps(offsets(a) * offsets(b) * (a.scale * b.scale / y.scale) + y.zero);
}

Value sigmoid(Call& call) { return Result(call, input(call)).of_real(ops::sigmoid(dequantized(operand_at(call, 0)))); }

Value quantized_leaky_relu(Call& call) {
  return Result(call, input(call)).of_real(leaky_relu(dequantized(operand_at(call, 0)), call.real("alpha")));
}

Value softmax(Call& call) {
  const Value x = dequantized(operand_at(call, 0));
  const Result y(call, input(call));
  const int64_t axis = normalize_axis(call.integer("axis"), x.rank());
  const Value shares = ops::softmax(call.integer("opset") >= 13 ? x : ops::flattened(x, axis), {.axis = axis});
  return y.of_offsets(ops::reshaped(shares, x.shape()) * ops::floor(ops::reciprocal(y.scale)));
}

Value channels_first(Call& call, Value x) {
  require_rank(call, x, 3, kAnyRank);
  return call.flag("channels_last") ? ops::move_axis(x, -1, 1) : x;
}

Value in_own_layout(Call& call, Value y) { return call.flag("channels_last") ? ops::move_axis(y, 1, -1) : y; }

Value average_pool(Call& call) {
  const Result y(call, input(call));
  const Value means = average_pooled(call, channels_first(call, dequantized(operand_at(call, 0))));
  return in_own_layout(call, y.of_steps(means / y.scale + y.zero));
}

Value global_average_pool(Call& call) {
  const Quantized x = operand_at(call, 0);
  const Result y(call, x.codes);
  const Value codes = channels_first(call, x.codes);
  const Expr count = product(sizes_between(codes.shape(), 2, codes.rank()));
  // Float32 has the tuned kernels, and holds the sum of this many codes exactly.
  const Value planes = provably(le(count, 1 << 16)) ? dequantized({codes, ops::scalar_like(x.scale, 1), x.zero_point})
                                                    : centred(codes, x.zero_point, DType::I32);
  const Value sums = ops::sum(planes, {.axes = axis_range(2, planes.rank()), .keep_dims = true});
  return in_own_layout(call, y.of_offsets(ops::to_dtype(sums, DType::F32) * (x.scale / (y.scale * count))));
}

Value concat(Call& call) {
  const Values inputs = call.tensors("inputs");
  if (inputs.empty() || inputs.size() % 3 != 0 || !std::ranges::all_of(inputs, [](Value x) { return bool(x); })) {
    throw Error::bad_input("QLinearConcat takes a scale and a zero point with each tensor");
  }
  const Result y(call, inputs.front());
  Values parts;
  for (size_t i = 0; i < inputs.size(); i += 3) {
    parts.push_back(y.of_real(dequantized({inputs[i], as_scalar(inputs[i + 1]), as_scalar(inputs[i + 2])})));
  }
  return ops::concatenated(parts, call.integer("axis"));
}

Value where(Call& call) {
  return Result(call, input(call, 1))
      .of_real(ops::where(input(call), dequantized(operand_at(call, 1)), dequantized(operand_at(call, 4))));
}

Value gemm(Call& call) {
  const auto matrix = [&](const std::string& name) {
    const Value x = call.tensor(name);
    require_rank(call, x, 2, 2);
    return call.flag("trans" + name) ? ops::transposed(x) : x;
  };
  const Value a = matrix("A");
  const Value b = matrix("B");
  const Value sums = integer_product(a, call.tensor("a_zero_point"), b, call.tensor("b_zero_point"));
  const Value offsets = ops::to_dtype(plus(sums, call.optional_tensor("C")), DType::F32);
  const Value scale = as_scalar(call.tensor("a_scale")) * call.real("alpha") * call.tensor("b_scale");
  if (!call.has("y_scale")) return offsets * scale;
  const Result y(call, call.tensor("y_zero_point"));
  return y.of_offsets(offsets * (scale / y.scale));
}

Value product_with_weights(Call& call, const Quantized& a) {
  const Value y =
      dequantized_product(a, {call.tensor("B"), call.tensor("b_scale"), call.optional_tensor("b_zero_point")});
  return ops::to_dtype(plus(y, widened(call.optional_tensor("bias"))), a.scale.dtype());
}

Value dynamic_matmul(Call& call) { return product_with_weights(call, ops::quantize_dynamically(input(call))); }

Value matmul_to_float(Call& call) {
  return product_with_weights(call, {input(call), call.tensor("a_scale"), call.optional_tensor("a_zero_point")});
}

void add_quantization(MappingTable& table) {
  table.declare(Trait::Step, {"com.microsoft::DynamicQuantizeMatMul"});

  const std::vector<std::string> unary = {"X", "x_scale", "x_zero_point?", "y_scale", "y_zero_point?"};
  const std::vector<std::string> binary = {"A",       "a_scale",       "a_zero_point?", "B",
                                           "b_scale", "b_zero_point?", "y_scale",       "y_zero_point?"};
  table.add("com.microsoft::QuantizeLinear",
            with_signature({{"x", "y_scale", "y_zero_point?"}}, same_as("onnx::QuantizeLinear")));
  table.add("com.microsoft::DequantizeLinear",
            with_signature({{"x", "x_scale", "x_zero_point?"}}, same_as("onnx::DequantizeLinear")));
  table.add("com.microsoft::QLinearAdd", with_signature({binary}, add));
  table.add("com.microsoft::QLinearMul", with_signature({binary}, mul));
  table.add("com.microsoft::QLinearSigmoid", with_signature({unary}, sigmoid));
  table.add("com.microsoft::QLinearLeakyRelu", with_signature({unary, {{"alpha", 0.01F}}}, quantized_leaky_relu));
  table.add("com.microsoft::QLinearSoftmax", with_signature({unary, {{"axis", -1}}}, softmax));
  table.add("com.microsoft::QLinearAveragePool", with_signature({unary, {{"channels_last", 0}}}, average_pool));
  table.add("com.microsoft::QLinearGlobalAveragePool",
            with_signature({unary, {{"channels_last", 0}}}, global_average_pool));
  table.add("com.microsoft::QLinearConcat", with_signature({{"y_scale", "y_zero_point", "inputs..."}}, concat));
  table.add("com.microsoft::QLinearWhere", with_signature({{"condition", "A", "a_scale", "a_zero_point", "B", "b_scale",
                                                            "b_zero_point", "y_scale", "y_zero_point"}},
                                                          where));
  table.add("com.microsoft::QGemm", with_signature({{"A", "a_scale", "a_zero_point", "B", "b_scale", "b_zero_point",
                                                     "C?", "y_scale?", "y_zero_point?"},
                                                    {{"alpha", 1.0}, {"transA", 0}, {"transB", 0}}},
                                                   gemm));
  table.add("com.microsoft::DynamicQuantizeMatMul",
            with_signature({{"A", "B", "b_scale", "b_zero_point?", "bias?"}}, dynamic_matmul));
  table.add(
      "com.microsoft::MatMulIntegerToFloat",
      with_signature({{"A", "B", "a_scale", "b_scale", "a_zero_point?", "b_zero_point?", "bias?"}}, matmul_to_float));
}

const MappingGroup kQuantization(add_quantization);

}  // namespace
}  // namespace lockstep::onnx

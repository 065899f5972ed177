#include "mappings/onnx/products.h"

#include "mappings/onnx/arguments.h"
#include "ops/product/ops.h"

namespace lockstep::onnx {

Value numpy_product(Value a, Value b, const std::function<Value(Value, Value)>& multiply) {
  if (a.rank() == 0 || b.rank() == 0) throw Error::bad_input("a matrix product cannot take {} and {}", a, b);
  Value y = multiply(a.rank() == 1 ? ops::unsqueezed(a, 0) : a, b.rank() == 1 ? ops::unsqueezed(b, 1) : b);
  if (a.rank() == 1) y = ops::squeezed(y, -2);
  return b.rank() == 1 ? ops::squeezed(y, -1) : y;
}

Value scaled(Value x, double factor) {
  if (factor == 1) return x;
  return is_floating(x.dtype()) ? x * factor : ops::to_dtype(widened(x) * factor, x.dtype());
}

namespace {

Value matmul(Call& call) {
  return numpy_product(input(call), input(call, 1), [](Value a, Value b) { return ops::matmul(a, b); });
}

Value gemm(Call& call) {
  call.waive("broadcast");
  const Value a = input(call);
  const Value b = input(call, 1);
  const Value c = input(call, 2);
  require_rank(call, a, 2, 2);
  require_rank(call, b, 2, 2);
  const Value y = scaled(ops::matmul(a, b, {.transpose_a = call.flag("transA"), .transpose_b = call.flag("transB")}),
                         call.real("alpha"));
  const double beta = call.real("beta");
  if (!c || beta == 0) return y;
  require_rank(call, c, 0, 2);
  return y + scaled(c, beta);
}

SourceValue einsum(Call& call) {
  return call.invoke("aten::einsum", {{"equation", call.text("equation")}, {"tensors", call.argument_at(0)}});
}

Value determinant(Call& call) {
  const Value x = input(call);
  return ops::to_dtype(call.invoke("aten::linalg_det", {{"A", widened(x)}}).value(), x.dtype());
}

void add_products(MappingTable& table) {
  table.add("onnx::MatMul", matmul);
  table.add("onnx::Gemm", gemm);
  table.add("onnx::Einsum", einsum);
  table.add("onnx::Det", determinant);
}

const MappingGroup kProducts(add_products);

}  // namespace
}  // namespace lockstep::onnx

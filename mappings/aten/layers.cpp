#include "mappings/aten/layers.h"

#include "mappings/aten/complex_math.h"
#include "ops/build.h"
#include "ops/movement/ops.h"
#include "ops/product/ops.h"

namespace lockstep::aten {

Batched Batched::of(const Call& call, Value input, int64_t rank) {
  if (input.rank() == rank) return {input};
  if (input.rank() == rank - 1) return {ops::unsqueezed(input, 0), false};
  throw Error::bad_input("{} takes a tensor of rank {} or {}, but got {}", call.op(), rank - 1, rank, input);
}

Value Batched::restored(Value result) const { return had_batch ? result : ops::squeezed(result, 0); }

Value bilinear_form(Value a, Value b, const std::function<Value(Value, Value)>& form) {
  if (!is_complex(a.dtype())) return form(a, b);
  const Complex p = Complex::of(a);
  const Complex q = Complex::of(b);
  return Complex{form(p.re, q.re) - form(p.im, q.im), form(p.re, q.im) + form(p.im, q.re)}.joined();
}

Value matrix_product(Value a, Value b) {
  const Value left = a.rank() == 1 ? ops::unsqueezed(a, 0) : a;
  const Value right = b.rank() == 1 ? ops::unsqueezed(b, 1) : b;
  Value y = bilinear_form(left, right, [](Value p, Value q) { return ops::matmul(p, q); });
  if (a.rank() == 1) y = ops::squeezed(y, -2);
  return b.rank() == 1 ? ops::squeezed(y, -1) : y;
}

Value linear_layer(Value x, Value weight, Value bias) {
  const auto transposed_product = [](Value p, Value q) { return ops::matmul(p, q, {.transpose_b = true}); };
  const Value y = weight.rank() == 1 ? matrix_product(x, weight)
                  : x.rank() == 1    ? matrix_product(weight, x)
                                     : bilinear_form(x, weight, transposed_product);
  return bias ? plus(y, bias) : y;
}

Value dropped_out(const Call& call, Value x, double probability) {
  if (probability == 0) return x;
  return call.invoke("aten::dropout", {{"input", x}, {"p", probability}, {"train", true}}).value();
}

Value with_rank(const Call& call, Value x, int64_t rank) {
  if (x.rank() != rank) throw Error::bad_input("{} takes a tensor of rank {}, but got {}", call.op(), rank, x);
  return x;
}

}  // namespace lockstep::aten

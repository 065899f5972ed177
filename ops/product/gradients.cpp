#include "ops/build.h"
#include "ops/product/rules.h"

namespace lockstep::ops {

Gradients matmul_gradient(const GradientCall& call, const MatmulAttributes& attributes) {
  const Value a = call.input(0);
  const Value b = call.input(1);
  const Value upstream = call.upstream();
  const auto [transpose_a, transpose_b] = attributes;
  Gradients gradients(2);
  if (call.wants(0)) {
    const Value full =
        transpose_a ? matmul(b, upstream, {transpose_b, true}) : matmul(upstream, b, {false, !transpose_b});
    gradients[0] = summed_to(full, a.shape());
  }
  if (call.wants(1)) {
    // A weight that a batch shares takes one tall product, instead of one per entry and their sum.
    const bool shared = b.rank() == 2 && !transpose_a;
    const Value left = shared ? flattened(a, 0, -2) : a;
    const Value right = shared ? flattened(upstream, 0, -2) : upstream;
    const Value full =
        transpose_b ? matmul(right, left, {true, transpose_a}) : matmul(left, right, {!transpose_a, false});
    gradients[1] = summed_to(full, b.shape());
  }
  return gradients;
}

}  // namespace lockstep::ops

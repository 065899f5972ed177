#include "ops/build.h"
#include "ops/indexing/ops.h"
#include "ops/sorting/rules.h"

namespace lockstep::ops {
namespace {

Gradients put_back(const GradientCall& call, int64_t axis) {
  return {scatter(zeros_like(call.input()), call.output(1), call.upstream(), {.axis = axis})};
}

}  // namespace

Gradients sort_gradient(const GradientCall& call, const SortAttributes& attributes) {
  return put_back(call, attributes.axis);
}

Gradients topk_gradient(const GradientCall& call, const TopkAttributes& attributes) {
  return put_back(call, attributes.axis);
}

}  // namespace lockstep::ops

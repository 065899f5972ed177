#include "ops/decoding/cpu.h"

#include "ops/decoding/expansion.h"
#include "ops/decoding/ops.h"
#include "ops/decoding/overwrite.h"

namespace lockstep::cpu {
namespace {

/// Only appends are shared among threads: elsewhere the last update of a place must stand.
Kernel append(const Request& request) {
  if (!ops::OverwriteAttributes::of(request.node).spare) return {};
  const auto run = [threads = request.threads](const KernelCall& call) {
    const ops::Overwrite overwrite(call);
    threads.split(overwrite.count(), overwrite.bytes() / 4 + 1,
                  [&](Range part, int /*thread*/) { overwrite.write(part.begin, part.end); });
  };
  return {.run = run, .name = "copy"};
}

/// `y = loop(a, b)`
void apply(ops::ElementLoop loop, const float* a, const float* b, float* y, int64_t count) {
  const void* const operands[] = {a, b};
  loop(operands, y, count);
}

/// Calls `action(call, row, buffers)` for each row of the result. There is room for `buffer_count` rows of floats.
template <typename Action>
Kernel row_by_row(const Request& request, int64_t buffer_count, Action action) {
  const int64_t length = request.node.output().dims().back();
  ScratchLayout layout;
  const auto buffers = layout.add<float>(buffer_count * length, request.threads.count());
  const auto run = [=, threads = request.threads](const KernelCall& call) {
    threads.split(call.output().count() / length, buffer_count * length, [&](Range rows, int thread) {
      for (int64_t row = rows.begin; row < rows.end; ++row) action(call, row, buffers.in(call, thread));
    });
  };
  return {run, layout.bytes(), "vector"};
}

Kernel rotary(const Request& request) {
  const FloatForm form(request);
  if (!form) return compose(request, [](const Values& inputs) { return Values{ops::expand_rotary(inputs)}; });
  const Dims dims = request.node.input().dims();
  const Dims strides = ops::broadcast_strides(request.node.input(1).dims(), dims);
  const int64_t length = dims.back();
  const auto negate = request.vectors->element_loop(ops::Formula::Neg);
  const auto multiply = request.vectors->element_loop(ops::Formula::Mul);
  const auto add = request.vectors->element_loop(ops::Formula::Add);
  return row_by_row(request, 3, [=](const KernelCall& call, int64_t row, float* straight) {
    float* const turned = straight + length;
    float* const spare = turned + length;
    int64_t angle = 0;
    for (int64_t axis = std::ssize(dims) - 2, rest = row; axis >= 0; rest /= dims[axis--])
      angle += rest % dims[axis] * strides[axis];
    const float* x = form.read(call.input(), row * length, length, straight);
    apply(negate, x + length / 2, nullptr, turned, length / 2);
    std::copy_n(x, length / 2, turned + length / 2);
    apply(multiply, x, form.read(call.input(1), angle, length, spare), straight, length);
    apply(multiply, turned, form.read(call.input(2), angle, length, spare), turned, length);
    form.round(straight, length, spare);
    form.round(turned, length, spare);
    apply(add, straight, turned, straight, length);
    form.write(straight, length, call.output(), row * length);
  });
}

Kernel scaled_rms_norm(const Request& request) {
  const FloatForm form(request);
  if (!form)
    return compose(request,
                   [&](const Values& inputs) { return Values{ops::expand_scaled_rms_norm(request.node, inputs)}; });
  const VectorKernels* vectors = request.vectors;
  const int64_t length = request.node.input().dims().back();
  const double epsilon = ops::ScaledRmsNormAttributes::of(request.node).epsilon;
  const auto multiply = vectors->element_loop(ops::Formula::Mul);
  return row_by_row(request, 2, [=](const KernelCall& call, int64_t row, float* y) {
    float* const spare = y + length;
    const float* x = form.read(call.input(), row * length, length, spare);
    vectors->normalize(x, length, vectors->standardization(x, length, false, epsilon), nullptr, nullptr, y);
    form.round(y, length, spare);
    apply(multiply, y, form.read(call.input(1), 0, length, spare), y, length);
    form.write(y, length, call.output(), row * length);
  });
}

Kernel two_products(const Request& request) {
  return compose(request, [&](const Values& inputs) { return Values{ops::expand_gated_linear(request.node, inputs)}; });
}

}  // namespace

FloatForm::FloatForm(const Request& request) : bytes_(size_of(request.dtype())) {
  if (request.vectors == nullptr) return;
  if (is_half(request.dtype())) {
    widen_ = request.vectors->cast_loop(request.dtype(), DType::F32);
    narrow_ = request.vectors->cast_loop(DType::F32, request.dtype());
    if (widen_ == nullptr || narrow_ == nullptr) return;
  }
  loops_ = request.vectors->token_kernels(request.dtype());
}

const float* FloatForm::read(const Tensor& tensor, int64_t first, int64_t count, float* buffer) const {
  if (widen_ == nullptr) return tensor.data<float>() + first;
  const void* const source = tensor.data() + first * bytes_;
  widen_(&source, buffer, count);
  return buffer;
}

void FloatForm::write(const float* values, int64_t count, const Tensor& tensor, int64_t first) const {
  if (narrow_ == nullptr) {
    std::copy_n(values, count, tensor.data<float>() + first);
  } else {
    const void* const source = values;
    narrow_(&source, tensor.data() + first * bytes_, count);
  }
}

void FloatForm::round(float* values, int64_t count, float* buffer) const {
  if (narrow_ == nullptr) return;
  const void* const operands[] = {values, buffer};
  narrow_(&operands[0], buffer, count);
  widen_(&operands[1], values, count);
}

void add_decoding_kernels(KernelTable& table) {
  table.add(ops::overwrite_op(), {append});
  table.add(ops::cached_attention_op(), {cached_attention});
  table.add(ops::rotary_op(), {rotary});
  table.add(ops::scaled_rms_norm_op(), {scaled_rms_norm});
  // Ahead of the products' own kernels.
  table.add(ops::fused_linear_op(), {few_rows});
  table.add(ops::gated_linear_op(), {few_rows, in_float32, two_products});
}

}  // namespace lockstep::cpu

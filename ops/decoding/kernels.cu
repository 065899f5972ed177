// The small steps of a decoder. `cached_attention` is among the kernels of attention.

#include "ops/cuda/arranged_weight.h"
#include "ops/cuda/elements.cuh"
#include "ops/cuda/kernel_table.h"
#include "ops/cuda/matrix_vector.h"
#include "ops/cuda/primitives.h"
#include "ops/decoding/expansion.h"
#include "ops/decoding/ops.h"
#include "ops/indexing/lookup.cuh"
#include "ops/normalization/cuda_rows.h"

namespace lockstep::cuda {
namespace {

/// A thread for each word of the updates. Unless the indices are distinct, it first looks for a later update to its
/// place.
template <typename Word>
void write_words(Gpu& gpu, const Lookup& lookup, bool are_distinct, const Tensor& updates, const Tensor& y) {
  const Word* const source = updates.data<Word>();
  Word* const target = y.data<Word>();
  for_each<true>(gpu, updates.byte_size() / sizeof(Word), [=] __device__(int64_t element) {
    const int64_t offset = lookup.offset(element);
    if (offset < 0) return;
    const int64_t step = lookup.inner.value();
    const int64_t along = lookup.count.divide(lookup.inner.divide(element).quotient).remainder;
#pragma unroll 1
    for (int64_t later = 1; !are_distinct && along + later < lookup.count.value(); ++later) {
      if (lookup.offset(element + later * step) == offset) return;
    }
    target[offset] = source[element];
  });
}

Kernel prepare_overwrite(const KernelSetup& setup, Gpu& gpu) {
  constexpr int64_t kFewUpdates = 32;
  const auto attributes = ops::OverwriteAttributes::of(setup.node);
  const Value indices = setup.node.input(1);
  const int64_t count = attributes.elements ? indices.size(attributes.axis).integer() : element_count(indices.dims());
  if (!attributes.spare && count > kFewUpdates)
    return make_replacement(setup.node, gpu, attributes.axis, attributes.elements);
  return {.run = [=, &gpu](const KernelCall& call) {
    const Tensor& y = call.output();
    gpu.copy(call.input().data(), y.data(), y.byte_size());
    visit_words_along(call, gpu, attributes.axis, attributes.elements, [&]<typename Word>(Word, const Lookup& lookup) {
      write_words<Word>(gpu, lookup, attributes.spare, call.input(2), y);
    });
  }};
}

/// A thread has `Width` elements of the first half of a row, and their partners in the second.
template <typename Stored, int Width>
void rotate(const KernelCall& call, Gpu& gpu) {
  const Dims dims = call.input().dims();
  const int64_t half = dims.back() / 2;
  const Strided walk{dims, {ops::broadcast_strides(call.input(1).dims(), dims)}};
  const Layout<1> table_rows(walk.without(walk.rank() - 1));
  const Divisor packs(half / Width);
  const Stored* const x = call.input(0).data<Stored>();
  const Stored* const cos = call.input(1).data<Stored>();
  const Stored* const sin = call.input(2).data<Stored>();
  Stored* const y = call.output().data<Stored>();
  for_each<true>(gpu, call.output().count() / (2 * Width), [=] __device__(int64_t number) {
    const auto [row, pack] = packs.divide(number);
    const int64_t first = row * 2 * half + pack * Width;
    const int64_t in_table = table_rows.offset(row) + pack * Width;
    Pack<float, Width> values[2];
    Pack<float, Width> cosines[2];
    Pack<float, Width> sines[2];
    for (int side = 0; side < 2; ++side) {
      values[side] = widened(load_pack<Width>(x + first + side * half));
      cosines[side] = widened(load_pack<Width>(cos + in_table + side * half));
      sines[side] = widened(load_pack<Width>(sin + in_table + side * half));
    }
    const auto rounded = [](float value) { return static_cast<float>(static_cast<Stored>(value)); };
    for (int side = 0; side < 2; ++side) {
      Pack<float, Width> results;
      for (int i = 0; i < Width; ++i) {
        const float turned = side == 0 ? -values[1][i] : values[0][i];
        results[i] = rounded(values[side][i] * cosines[side][i]) + rounded(turned * sines[side][i]);
      }
      store_pack(y + first + side * half, results);
    }
  });
}

void run_rotary(const KernelCall& call, Gpu& gpu) {
  visit_narrow(call.output().dtype(), [&]<typename Stored>(Stored) {
    constexpr int kWidth = kFullWidth<Stored>;
    call.input().dim(-1) % (2 * kWidth) == 0 ? rotate<Stored, kWidth>(call, gpu) : rotate<Stored, 1>(call, gpu);
  });
}

void run_scaled_rms_norm(const KernelCall& call, Gpu& gpu) {
  const double epsilon = ops::ScaledRmsNormAttributes::of(call.node()).epsilon;
  normalize_rows(call, gpu, call.input().dim(-1), {.epsilon = epsilon, .rounds_first = true});
}

Kernel prepare_gated_linear(const KernelSetup& setup, Gpu& gpu) {
  const auto attributes = ops::GatedLinearAttributes::of(setup.node);
  const Dims dims = setup.node.input(1).dims();
  if (std::max(dims[0], dims[1]) > INT32_MAX / 2) return {};
  const Dims strides = attributes.transposed ? dense_strides(dims) : Dims{1, dims[0]};
  ScratchPlan scratch;
  const ArrangedWeight gate(gpu, setup.weights, setup.node.input(1), strides, scratch);
  const ArrangedWeight up(gpu, setup.weights, setup.node.input(2), strides, scratch);
  const auto run = [=, &gpu, activation = ops::Activation::of(attributes)](const KernelCall& call) {
    multiply_vectors(gpu, {call.input(),
                           gate.address(gpu, call.input(1), call.scratch()),
                           {.activation = activation},
                           call.output(),
                           up.address(gpu, call.input(2), call.scratch()),
                           {call.input(3), attributes.epsilon}});
  };
  Kernel kernel{run, scratch.bytes(), "matrix-vector"};
  if (gate.is_packed()) kernel.packed_inputs.push_back(1);
  if (up.is_packed()) kernel.packed_inputs.push_back(2);
  return kernel;
}

Kernel prepare_three_linears(const KernelSetup& setup, Gpu& gpu) {
  for (const Value operand : setup.node.inputs()) {
    if (operand && std::ranges::max(operand.dims()) > INT32_MAX / 8) return {};
  }
  const auto run = [&gpu, epsilon = ops::ThreeLinearsAttributes::of(setup.node).epsilon](const KernelCall& call) {
    std::vector<MatrixVector> products;
    for (size_t i = 0; i < ops::kLinears; ++i) {
      products.push_back({.x = call.input(),
                          .weight = call.input(ops::linear_weight(i)).data(),
                          .epilogue = {.bias = call.input(ops::linear_bias(i))},
                          .y = call.output(i),
                          .norm = {call.inputs().back(), epsilon}});
    }
    multiply_vectors(gpu, products);
  };
  return {.run = run, .name = "matrix-vector"};
}

}  // namespace

void add_decoding_kernels(KernelTable& table) {
  table.add(ops::overwrite_op(), prepare_overwrite);
  table.add(ops::rotary_op(), run_rotary);
  table.add(ops::scaled_rms_norm_op(), run_scaled_rms_norm);
  table.add(ops::gated_linear_op(), prepare_gated_linear);
  table.add(ops::three_linears_op(), prepare_three_linears);
}

}  // namespace lockstep::cuda

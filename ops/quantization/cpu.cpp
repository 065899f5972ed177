#include "ops/quantization/cpu.h"

#include <cmath>

#include "ops/build.h"
#include "ops/plain.h"
#include "ops/pooling/ops.h"

namespace lockstep::cpu {
namespace {

/// The simple operations that a code takes.
constexpr int64_t kCodeCost = 2;

/// Calls `body(elements, index)` on runs of a tensor's elements that share the scale and the zero point at `index`.
template <typename Body>
void for_each_run(const Threads& threads, const Tensor& values, const Tensor& scale, int64_t axis, int64_t block,
                  const Body& body) {
  if (scale.rank() == 0)
    return threads.split(values.count(), kCodeCost, [&](Range run, int /*thread*/) { body(run, 0); });
  const ops::AxisSplit split(values.dims(), axis);
  const int64_t blocks = block == 0 ? split.length : divide_up(split.length, block);
  threads.split(
      split.outer * blocks, values.count() / split.outer / blocks * kCodeCost, [&](Range items, int /*thread*/) {
        for (int64_t item = items.begin; item < items.end; ++item) {
          const Range along = Range{0, split.length}.block(item % blocks, std::max<int64_t>(block, 1));
          const Range all = {split.offset(item / blocks, along.begin, 0), split.offset(item / blocks, along.end, 0)};
          if (block == 0 || split.inner == 1) {
            body(all, block == 0 ? along.begin : item);
            continue;
          }
          for (int64_t i = all.begin; i < all.end; ++i) body(Range{i, i + 1}, item * split.inner + i % split.inner);
        }
      });
}

Kernel quantize(const Request& request) {
  const auto attributes = ops::QuantizeAttributes::of(request.node);
  const CodeLoops* loops = code_loops();
  if (loops == nullptr || request.dtype() != DType::F32 || !ops::is_byte(attributes.dtype)) return {};
  const IntegerLimits limits = ops::code_limits(attributes);
  if (attributes.packed) {
    ops::QuantizeAttributes unpacked = attributes;
    unpacked.packed = false;
    unpacked.low = limits.lowest;
    unpacked.high = limits.largest;
    return compose(request, [&](const Values& in) {
      return Values{ops::pack_codes(ops::quantize(in[0], in[1], in[2], unpacked))};
    });
  }
  const auto run = [=, threads = request.threads](const KernelCall& call) {
    const Tensor& scale = call.input(1);
    const auto rounding_at = [&](int64_t index) {
      return rounding_of({attributes.dtype, scale.data<float>()[index], zero_point_in(call.input(2), index),
                          limits.lowest, limits.largest, attributes.reciprocal});
    };
    for (int64_t index = 0; index < scale.count(); ++index) {
      if (!rounding_at(index)) return call.node().op().plain_kernel(call);
    }
    for_each_run(threads, call.input(), scale, attributes.axis, attributes.block, [&](Range run, int64_t index) {
      loops->quantize(call.input().data<float>() + run.begin, run.size(), rounding_at(index).value(),
                      call.output().data<uint8_t>() + run.begin);
    });
  };
  return {.run = run, .name = "vector"};
}

Kernel dequantize(const Request& request) {
  const auto attributes = ops::DequantizeAttributes::of(request.node);
  const DType dtype = request.node.input().dtype();
  if (request.dtype() != DType::F32 || !ops::is_byte(dtype)) return {};
  const bool has_fractions = request.node.input(2) && request.node.input(2).dtype() != dtype;
  const CodeLoops* loops = attributes.packed || has_fractions ? nullptr : code_loops();
  const auto run = [=, threads = request.threads](const KernelCall& call) {
    const auto* const bytes = call.input().data<uint8_t>();
    auto* const y = call.output().data<float>();
    const int sign = dtype == DType::U8 ? 0 : attributes.packed ? 8 : 128;
    for_each_run(
        threads, call.output(), call.input(1), attributes.axis, attributes.block, [&](Range run, int64_t index) {
          const float scale = call.input(1).data<float>()[index];
          if (loops != nullptr && run.size() > 1)
            return loops->dequantize({bytes + run.begin, sign != 0, zero_point_in(call.input(2), index), scale},
                                     run.size(), y + run.begin);
          const float zero = has_fractions ? call.input(2).data<float>()[index]
                                           : static_cast<float>(zero_point_in(call.input(2), index));
          for (int64_t i = run.begin; i < run.end; ++i) {
            const int bits = attributes.packed ? (bytes[i / 2] >> (i % 2 * 4)) & 15 : bytes[i];
            y[i] = (static_cast<float>((bits ^ sign) - sign) - zero) * scale;
          }
        });
  };
  return {.run = run, .name = loops != nullptr ? "vector" : "scalar"};
}

Kernel quantized_add(const Request& request) {
  const CodeLoops* loops = code_loops();
  const std::optional<Rounding> rounding = rounding_of(ops::Requantization::of(request.node));
  if (loops == nullptr || loops->add == nullptr || !rounding) return {};
  const auto attributes = ops::QuantizedAddAttributes::of(request.node);
  const auto run = [=, rounding = *rounding, threads = request.threads](const KernelCall& call) {
    const auto shift = static_cast<float>(attributes.shift.value_or(0));
    threads.split(call.output().count(), kCodeCost, [&](Range part, int /*thread*/) {
      const auto operand = [&](size_t i) -> Codes {
        return {call.input(i).data<uint8_t>() + part.begin, call.input(i).dtype() == DType::I8,
                static_cast<int32_t>(attributes.zeros[i]), static_cast<float>(attributes.scales[i])};
      };
      loops->add(operand(0), operand(1), attributes.shift ? &shift : nullptr, part.size(), rounding,
                 call.output().data<uint8_t>() + part.begin);
    });
  };
  return {.run = run, .name = "vector"};
}

/// Float32 holds every code, and has the tuned kernels.
Kernel max_pool_of_codes(const Request& request) {
  if (!ops::is_byte(request.dtype())) return {};
  return compose(request, [&](const Values& inputs) {
    Graph& graph = inputs[0].graph();
    const Value one = ops::scalar(graph, 1, DType::F32);
    const Node& pool =
        graph.add(request.node.op(), {ops::dequantize(inputs[0], one, Value())}, request.node.attributes());
    return Values{ops::quantize(pool.output(0), one, Value(), {.dtype = request.dtype()}), pool.output(1)};
  });
}

Kernel expanded(const Request& request) {
  return compose(request, [&](const Values& inputs) { return Values{ops::expand_quantized(request.node, inputs)}; });
}

}  // namespace

std::optional<Rounding> rounding_of(const ops::Requantization& result) {
  // Within these nothing on the way to a code overflows, or loses digits to underflow.
  constexpr float kSmallest = 1e-30F;
  constexpr float kLargest = 1e30F;
  const auto step = static_cast<float>(result.step);
  if (!(step > kSmallest && step < kLargest)) return std::nullopt;
  return Rounding{.step = step,
                  .inverse = 1 / step,
                  .divides = !result.reciprocal && step != 1,
                  .zero = static_cast<int32_t>(result.zero),
                  .lowest = static_cast<float>(result.low - result.zero) * step,
                  .highest = static_cast<float>(result.high - result.zero) * step};
}

int32_t zero_point_in(const Tensor& zero_point, int64_t channel) {
  if (!zero_point) return 0;
  const int64_t index = zero_point.rank() == 0 ? 0 : channel;
  return zero_point.dtype() == DType::U8 ? int32_t{zero_point.data<uint8_t>()[index]}
                                         : int32_t{zero_point.data<int8_t>()[index]};
}

void add_quantization_kernels(KernelTable& table) {
  table.add(ops::quantize_op(), {quantize, in_float32, expanded});
  table.add(ops::dequantize_op(), {dequantize, in_float32, expanded});
  table.add(ops::quantized_add_op(), {quantized_add, expanded});
  table.add(ops::max_pool_op(), {max_pool_of_codes});
  table.add(ops::integer_matmul_op(), {integer_matmul_kernel});
  table.add(ops::fused_integer_matmul_op(), {integer_matmul_kernel});
  table.add(ops::integer_conv_op(), {integer_conv_kernel});
  table.add(ops::fused_integer_conv_op(), {integer_conv_kernel});
  table.add(ops::dequantized_linear_op(), {dequantized_linear_kernel, in_float32, expanded});
}

}  // namespace lockstep::cpu

#pragma once

#include "ops/quantization/ops.h"

namespace lockstep::ops {

/// Integer codes, with the one scale and zero point that all of them share or that `dequantize` takes.
struct Quantized {
  Value codes;
  Value scale;
  Value zero_point;
};

/// The operands of the integer products, by position. The stored ones have the first four.
enum IntegerOperand : uint8_t { kCodes, kWeightCodes, kCodesZero, kWeightZero, kSumScale, kSumOffset, kSumBias };

/// How a fused op turns its f32 result into codes, unless `dtype` is f32.
struct Requantization {
  DType dtype = DType::F32;
  double step = 1;
  int64_t zero = 0;
  int64_t low = 0;
  int64_t high = 0;
  bool reciprocal = false;

  static Requantization of(const Node& node);

  template <typename Attributes>
  Attributes stored_in(Attributes attributes) const {
    attributes.dtype = dtype;
    attributes.step = step;
    attributes.zero = zero;
    attributes.low = low;
    attributes.high = high;
    attributes.reciprocal = reciprocal;
    return attributes;
  }
};

/// The attributes of one kind of convolution as those of another.
template <typename To, typename From>
To same_windows(const From& from) {
  return {.strides = from.strides,
          .pads_before = from.pads_before,
          .pads_after = from.pads_after,
          .dilations = from.dilations,
          .groups = from.groups,
          .channels_last = from.channels_last};
}

constexpr bool is_byte(DType dtype) { return dtype == DType::U8 || dtype == DType::I8; }

/// The codes that a `quantize` can give.
IntegerLimits code_limits(const QuantizeAttributes& attributes);

/// In u8, over the range from 0 to its extremes, as ONNX's `DynamicQuantizeLinear` does it.
Quantized quantize_dynamically(Value x);

/// Codes of 4 bits, from one in each u8 or i8 to two, and back.
Value pack_codes(Value codes);
Value unpack_codes(Value bytes);

/// A scale or a zero point in a shape that broadcasts against `x`. No value stays no value.
Value spread_over(Value parameter, Value x, int64_t axis, int64_t block);

/// What a node of this family stands for, on `inputs` in place of its own. That is its plain kernel, and what a
/// device with no kernel for it runs.
Value expand_quantized(const Node& node, const Values& inputs);

}  // namespace lockstep::ops

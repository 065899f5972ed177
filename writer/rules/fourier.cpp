#include <bit>
#include <cmath>
#include <numbers>

#include "ops/fourier/ops.h"
#include "ops/product/ops.h"
#include "writer/rules/common.h"

namespace lockstep::writer {
namespace {

/// Up to here a product is fast, more exact than ONNX Runtime's DFT, and runs on the many runtimes that have none.
constexpr int64_t kLongestProduct = 128;

/// The transform of a row of alternating real and imaginary parts.
Tensor transform_matrix(int64_t length, bool inverse, DType dtype) {
  std::vector<double> elements;
  for (int64_t from = 0; from < 2 * length; ++from) {
    for (int64_t to = 0; to < length; ++to) {
      const double turn = static_cast<double>(from / 2 * to % length) / static_cast<double>(length);
      const double angle = (inverse ? 2 : -2) * std::numbers::pi * turn;
      elements.push_back(from % 2 == 0 ? std::cos(angle) : -std::sin(angle));
      elements.push_back(from % 2 == 0 ? std::sin(angle) : std::cos(angle));
    }
  }
  return Tensor::from_reals(dtype, {2 * length, 2 * length}, elements);
}

/// `rows` is [count, length, 2].
Value transformed(const Call& call, Value rows, bool inverse) {
  const Expr& length = rows.size(1);
  if (length.is_constant() && length.integer() <= kLongestProduct) {
    return matmul(flattened(rows, 1), call.graph().constant(transform_matrix(length.integer(), inverse, rows.dtype())));
  }
  // With its parts swapped on the way in and out, the forward transform is the inverse one without its scaling.
  if (inverse) return flipped(transformed(call, flipped(rows, 2), false), 2);
  // ONNX Runtime loses digits at the lengths that are no power of two.
  const bool is_power = length.is_constant() && std::has_single_bit(static_cast<uint64_t>(length.integer()));
  const Value wide = is_power ? rows : to_dtype(rows, DType::F64);
  return to_dtype(call.emit_as(wide.type(), "DFT", {wide}), rows.dtype());
}

Value write_fft(const Call& call) {
  const auto [axis, inverse] = FftAttributes::of(call.node());
  const Value x = move_axis(call.input(), axis, -2);
  const Value rows = reshaped(x, {product({x.shape().begin(), x.shape().end() - 2}), x.size(-2), 2});
  return move_axis(reshaped(transformed(call, rows, inverse), x.shape()), -2, axis);
}

void add_fourier(RuleTable& table) { table.add("fft", write_fft); }

const RuleGroup kFourier(add_fourier);

}  // namespace
}  // namespace lockstep::writer

#include "app/precision/rounding.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace lockstep::precision {
namespace {

/// Added to each variance, as a share of the inputs' mean square, since a few examples do not show all that can vary.
constexpr double kDamping = 0.01;
/// For sharing out the rows among threads.
constexpr int64_t kOperationsPerWeight = 20;

/// What a column's input means for the error of a row.
struct Column {
  float mean = 0;
  /// The input's mean square, which weighs the error of a weight by itself.
  float importance = 1;
  /// By how much the weight moves against the error that the row's mean output has so far.
  float feedback = 0;
};

std::vector<Column> columns_of(const Weights& weights) {
  const int64_t width = weights.matrix.dim(1);
  const int64_t count = std::ssize(weights.means);
  double damping = 0;
  for (int64_t i = 0; i < count; ++i)
    damping += kDamping * ((weights.means[i] * weights.means[i]) + weights.variances[i]) / static_cast<double>(count);
  if (damping == 0) return std::vector<Column>(width);

  std::vector<Column> columns(count);
  // How cheaply the later weights of the row could still take up an error of the mean.
  double room = 0;
  for (int64_t i = count - 1; i >= 0; --i) {
    if ((i + 1) % width == 0) room = 0;
    const double mean = weights.means[i];
    const double variance = weights.variances[i] + damping;
    columns[i] = {.mean = static_cast<float>(mean),
                  .importance = static_cast<float>(variance + (mean * mean)),
                  .feedback = static_cast<float>(mean / ((variance * (1 + room)) + (mean * mean)))};
    room += mean * mean / variance;
  }
  return columns;
}

/// The levels `(code - zero) * scale`, for the codes from `lowest` to `highest`.
struct Grid {
  float scale = 1;
  float zero = 0;
  float lowest = 0;
  float highest = 0;

  float code_of(float value) const { return std::clamp(std::rint(value / scale) + zero, lowest, highest); }
  float value_of(float code) const { return (code - zero) * scale; }
};

/// A positive scale that `dtype` holds exactly.
float storable(double scale, DType dtype) {
  const FloatLimits limits = float_limits(dtype);
  double stored =
      std::max(scale, dtype == DType::F16 ? limits.smallest_normal * limits.epsilon : limits.smallest_normal);
  float narrow = 0;
  convert_elements(DType::F64, &stored, dtype, &narrow, 1);
  convert_elements(dtype, &narrow, DType::F64, &stored, 1);
  return static_cast<float>(stored);
}

/// One row on its way to codes, from left to right.
class Row {
 public:
  Row(const Weights& weights, const std::vector<Column>& columns, int64_t index) : values_(weights.matrix.dim(1)) {
    const Tensor& matrix = weights.matrix;
    const int64_t width = matrix.dim(1);
    convert_elements(matrix.dtype(), matrix.data() + (index * width * size_of(matrix.dtype())), DType::F32,
                     values_.data(), width);
    for (size_t i = 0; i < weights.gains.size(); ++i) values_[i] *= static_cast<float>(weights.gains[i]);
    const int64_t group = index * (std::ssize(columns) / width) / matrix.dim(0);
    columns_ = std::span(columns).subspan(group * width, width);
  }

  /// They include 0.
  std::pair<float, float> extremes(cpu::Range part) const {
    const auto [low, high] = std::ranges::minmax(std::span(values_).subspan(part.begin, part.size()));
    return {std::min(low, 0.0F), std::max(high, 0.0F)};
  }

  double error_on(const Grid& grid, cpu::Range part) const {
    double error = 0;
    for (int64_t i = part.begin; i < part.end; ++i) {
      const double miss = grid.value_of(grid.code_of(values_[i])) - values_[i];
      error += miss * miss * columns_[i].importance;
    }
    return error;
  }

  int round(const Grid& grid, int64_t i) {
    const float code = grid.code_of(values_[i] - (drift_ * columns_[i].feedback));
    drift_ += (grid.value_of(code) - values_[i]) * columns_[i].mean;
    return static_cast<int>(code);
  }

 private:
  std::vector<float> values_;
  std::span<const Column> columns_;
  /// The error of the row's mean output so far.
  float drift_ = 0;
};

/// With 16 levels it pays to clip a block's extremes a little.
Grid int4_grid(const Row& row, cpu::Range block, DType dtype) {
  constexpr float kHighest = 15;
  const auto [low, high] = row.extremes(block);
  Grid best;
  double least = HUGE_VAL;
  for (const double share : {1.0, 0.96, 0.92, 0.88, 0.82}) {
    const float scale = storable((static_cast<double>(high) - low) * share / kHighest, dtype);
    const float zero = std::rint((kHighest - ((low + high) / scale)) / 2);
    const Grid grid{scale, std::clamp(zero, 0.0F, kHighest), 0, kHighest};
    if (const double error = row.error_on(grid, block); error < least) std::tie(best, least) = std::pair(grid, error);
  }
  return best;
}

template <typename Body>
void for_each_row(const Weights& weights, const cpu::Threads& threads, const Body& body) {
  const std::vector<Column> columns = columns_of(weights);
  threads.split(weights.matrix.dim(0), weights.matrix.dim(1) * kOperationsPerWeight, [&](cpu::Range rows, int) {
    for (int64_t index = rows.begin; index < rows.end; ++index) body(Row(weights, columns, index), index);
  });
}

}  // namespace

Codes rounded_to_int8(const Weights& weights, const cpu::Threads& threads) {
  constexpr float kHighest = 127;
  const Tensor& matrix = weights.matrix;
  const int64_t width = matrix.dim(1);
  const Tensor codes(DType::I8, matrix.dims());
  const Tensor scales(DType::F32, {matrix.dim(0)});
  for_each_row(weights, threads, [&](Row row, int64_t index) {
    const auto [low, high] = row.extremes({0, width});
    const double least = weights.least_scales.empty() ? 0 : weights.least_scales[index];
    const float scale = storable(std::max<double>(std::max(-low, high) / kHighest, least), matrix.dtype());
    scales.data<float>()[index] = scale;
    for (int64_t i = 0; i < width; ++i)
      codes.data<int8_t>()[(index * width) + i] = static_cast<int8_t>(row.round({scale, 0, -kHighest, kHighest}, i));
  });
  return {codes, scales.to(matrix.dtype())};
}

Codes rounded_to_int4(const Weights& weights, const cpu::Threads& threads) {
  const Tensor& matrix = weights.matrix;
  const int64_t width = matrix.dim(1);
  const int64_t blocks = cpu::divide_up(width, kInt4Block);
  const Tensor codes(DType::U8, {matrix.dim(0), width / 2});
  const Tensor scales(DType::F32, {matrix.dim(0), blocks});
  const Tensor zeros(DType::U8, scales.dims());
  for_each_row(weights, threads, [&](Row row, int64_t index) {
    for (int64_t number = 0; number < blocks; ++number) {
      const cpu::Range block = cpu::Range{0, width}.block(number, kInt4Block);
      const Grid grid = int4_grid(row, block, matrix.dtype());
      scales.data<float>()[(index * blocks) + number] = grid.scale;
      zeros.data<uint8_t>()[(index * blocks) + number] = static_cast<uint8_t>(grid.zero);
      for (int64_t i = block.begin; i < block.end; i += 2) {
        const int first = row.round(grid, i);
        codes.data<uint8_t>()[((index * width) + i) / 2] = static_cast<uint8_t>(first + (16 * row.round(grid, i + 1)));
      }
    }
  });
  return {codes, scales.to(matrix.dtype()), zeros};
}

}  // namespace lockstep::precision

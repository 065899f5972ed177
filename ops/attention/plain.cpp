#include "ops/plain.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "ops/attention/rules.h"
#include "ops/product/plain.h"

namespace lockstep::ops {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// The softmax in place, or zeros where everything is hidden.
void to_probabilities(std::vector<double>& scores) {
  if (std::ranges::all_of(scores, [](double score) { return score == kHidden; })) {
    std::ranges::fill(scores, 0.0);
    return;
  }
  const double peak = std::ranges::max(scores);
  double total = 0;
  for (double& score : scores) total += score = std::exp(score - peak);
  for (double& score : scores) score /= total;
}

}  // namespace

void attention_plain(const KernelCall& call, const AttentionAttributes& attributes) {
  const int64_t heads = call.input(0).dim(1);
  const int64_t queries = call.input(0).dim(2);
  const int64_t depth = call.input(0).dim(3);
  const int64_t keys = call.input(1).dim(2);
  const int64_t width = call.input(2).dim(3);
  const int64_t heads_per_group = heads / call.input(1).dim(1);
  const double scale =
      attributes.scale ? attributes.scale->real() : 1 / std::sqrt(static_cast<double>(std::max<int64_t>(depth, 1)));
  const Reader<double> query(call.input(0));
  const Reader<double> key(permuted_copy(call.input(1), {0, 1, 3, 2}));
  const Reader<double> value(call.input(2));
  const Reader<double> mask(call.input(3));
  const bool mask_selects = mask && call.input(3).dtype() == DType::Bool;
  const Dims steps =
      mask ? broadcast_strides(call.input(3).dims(), {call.input(0).dim(0), heads, queries, keys}) : Dims(4);
  const Writer<double> y(call.output());
  std::vector<double> scores;
  for (int64_t row = 0; row < call.output().count() / width; ++row) {
    const int64_t head = row / queries;
    const int64_t position = row % queries;
    const int64_t group = head / heads_per_group;
    const int64_t mask_row = head / heads * steps[0] + head % heads * steps[1] + position * steps[2];
    scores.assign(keys, 0);
    multiply_add<double>({query.data() + row * depth, 1, depth, depth, 1}, key.data() + group * depth * keys,
                         scores.data(), keys);
    for (int64_t i = 0; i < keys; ++i) {
      double bias = mask ? mask[mask_row + i * steps[3]] : 0;
      if (mask_selects) bias = bias != 0 ? 0 : kHidden;
      scores[i] = attributes.causal && i > position ? kHidden : scores[i] * scale + bias;
    }
    to_probabilities(scores);
    multiply_add<double>({scores.data(), 1, keys, keys, 1}, value.data() + group * keys * width, y.data() + row * width,
                         width);
  }
}

}  // namespace lockstep::ops

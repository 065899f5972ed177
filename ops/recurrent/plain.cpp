#include <algorithm>
#include <cmath>

#include "ops/recurrent/rules.h"
#include "ops/recurrent/sizes.h"

namespace lockstep::ops {
namespace {

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

/// One unit's next hidden state. `input(g)` and `recurrent(g)` are the two shares of gate g.
template <typename Input, typename Recurrent>
double next_hidden(FusedRecurrentAttributes::Cell cell, Input input, Recurrent recurrent, double hidden,
                   float* memory) {
  using enum FusedRecurrentAttributes::Cell;
  const auto gate = [&](int64_t g) { return input(g) + recurrent(g); };
  if (cell == Tanh) return std::tanh(gate(0));
  if (cell == Relu) return gate(0) < 0 ? 0 : gate(0);
  if (cell == Gru) {
    const double fresh = std::tanh(input(2) + logistic(gate(0)) * recurrent(2));
    return (hidden - fresh) * logistic(gate(1)) + fresh;
  }
  *memory = static_cast<float>(logistic(gate(1)) * *memory + logistic(gate(0)) * std::tanh(gate(2)));
  return logistic(gate(3)) * std::tanh(static_cast<double>(*memory));
}

}  // namespace

void fused_recurrent_plain(const KernelCall& call, const FusedRecurrentAttributes& attributes) {
  const RecurrentSizes sizes(call.node());
  const int64_t units = sizes.units;
  const float* weight = call.input(2).data<float>();
  float* const state = call.output(1).data<float>();
  std::copy_n(call.input(1).data<float>(), call.input(1).count(), state);
  std::vector<double> recurrent(sizes.width);
  for (int64_t entry = 0; entry < sizes.batch; ++entry) {
    float* const hidden = state + entry * units;
    for (int64_t step = 0; step < sizes.length; ++step) {
      for (int64_t i = 0; i < sizes.width; ++i) {
        recurrent[i] = call.input(3) ? call.input(3).data<float>()[i] : 0;
        for (int64_t k = 0; k < units; ++k) recurrent[i] += static_cast<double>(hidden[k]) * weight[i * units + k];
      }
      const int64_t row = sizes.position_of(step) * sizes.batch + entry;
      const float* from_input = call.input(0).data<float>() + row * sizes.width;
      for (int64_t i = 0; i < units; ++i) {
        hidden[i] = static_cast<float>(next_hidden(
            attributes.cell, [&](int64_t g) -> double { return from_input[g * units + i]; },
            [&](int64_t g) { return recurrent[g * units + i]; }, hidden[i], hidden + sizes.batch * units + i));
      }
      std::copy_n(hidden, units, call.output(0).data<float>() + row * units);
    }
  }
}

}  // namespace lockstep::ops

#include "parity/engines/onnxruntime/tap_call.h"

#include <algorithm>

#include "core/error.h"

namespace lockstep::onnx {

bool TapCall::pass(int64_t index, const Tensor& value, const Tensor& output) noexcept {
  try {
    Tensor passed = value;
    if (index != kUnwatched) {
      const Tap& tap = taps_.at(index);
      passed = tap.distribution.empty() ? observe(index, value) : pin_draw(tap, value);
    }
    if (passed.dtype() != output.dtype() || passed.dims() != output.dims()) {
      throw Error::internal("{} cannot take the place of {} in ONNX Runtime", passed, output);
    }
    std::copy_n(passed.data(), passed.byte_size(), output.data());
    return true;
  } catch (...) {
    failure_ = std::current_exception();
    return false;
  }
}

void TapCall::rethrow_failure() const {
  if (failure_) std::rethrow_exception(failure_);
}

Tensor TapCall::pin_draw(const Tap& tap, const Tensor& drawn) {
  Draw draw{tap.origin, tap.distribution, tap.parameters, {}, drawn};
  if (call_.draws.replays()) {
    const Tensor recorded = call_.draws.replay(draw);
    return recorded ? recorded : drawn;
  }
  draw.values = drawn.clone();
  call_.draws.record(std::move(draw));
  return drawn;
}

Tensor TapCall::observe(int64_t index, Tensor value) {
  const Tap& tap = taps_[index];
  Intermediate intermediate{
      .origin = tap.origin, .result = tap.result, .name = tap.name, .scale = tap.scale, .zero_point = tap.zero_point};
  for (const int64_t source : tap.sources) {
    if (positions_[source] >= 0) intermediate.sources.push_back(positions_[source]);
  }
  positions_[index] = observed_++;
  call_.observer(intermediate, value);
  return value;
}

}  // namespace lockstep::onnx

#pragma once

#include <exception>
#include <vector>

#include "converter/onnx/taps.h"
#include "parity/engines/engine.h"

namespace lockstep::onnx {

/// What the taps of a model do during one call: record or replay draws, and show intermediates to the observer.
class TapCall {
 public:
  TapCall(const std::vector<Tap>& taps, const EngineCall& call)
      : taps_(taps), call_(call), positions_(taps.size(), -1) {}

  /// Writes to `output` what the rest of the run is to read in place of `value`. False where that failed: no
  /// exception may pass through ONNX Runtime, so it waits for `rethrow_failure`.
  bool pass(int64_t index, const Tensor& value, const Tensor& output) noexcept;
  void rethrow_failure() const;

 private:
  Tensor pin_draw(const Tap& tap, const Tensor& drawn);
  Tensor observe(int64_t index, Tensor value);

  const std::vector<Tap>& taps_;
  const EngineCall& call_;
  /// Per tap, the position among the call's intermediates that it passed last; -1 before the first.
  std::vector<int64_t> positions_;
  int64_t observed_ = 0;
  std::exception_ptr failure_;
};

}  // namespace lockstep::onnx

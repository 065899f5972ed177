#pragma once

#include <ATen/core/Generator.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include "parity/engines/draw_tape.h"

namespace lockstep::libtorch {

/// While it lives, PyTorch's innermost random operators on this thread record on a tape or replay it, however deep
/// inside another operator they are called. They use a generator of the scope's own, and leave the process's alone.
class DrawScope {
 public:
  DrawScope(DrawTape& tape, c10::Device device);
  DrawScope(const DrawScope&) = delete;
  DrawScope& operator=(const DrawScope&) = delete;
  ~DrawScope();

  /// Names the draws that follow, for a caller that knows where it is.
  void set_site(OriginPtr site) { site_ = std::move(site); }

  Origin site() const { return site_ != nullptr ? *site_ : Origin(); }
  DrawTape& tape() const { return tape_; }
  at::Generator& generator(c10::Device device) { return device.is_cpu() ? host_generator_ : device_generator_; }

  /// Lets an operator tell whether those that it called have drawn in its place.
  int64_t count() const { return count_; }
  void count_draw() { ++count_; }

 private:
  DrawTape& tape_;
  at::Generator host_generator_;
  at::Generator device_generator_;
  OriginPtr site_;
  int64_t count_ = 0;
  DrawScope* outer_;
  c10::impl::IncludeDispatchKeyGuard intercept_;
};

}  // namespace lockstep::libtorch

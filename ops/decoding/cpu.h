#pragma once

#include "ops/cpu/kernels.h"
#include "ops/cpu/token_kernels.h"

// What the CPU's kernels for a few tokens share.
namespace lockstep::cpu {

/// Takes elements of float32, float16 or bfloat16 to floats and back.
class FloatForm {
 public:
  explicit FloatForm(const Request& request);

  /// False where there are no vector kernels for the node's dtype.
  explicit operator bool() const { return loops_ != nullptr; }
  const TokenKernels& loops() const { return *loops_; }

  /// `count` elements from `first` on: the tensor's own where they are floats, and else a copy in `buffer`.
  const float* read(const Tensor& tensor, int64_t first, int64_t count, float* buffer) const;
  void write(const float* values, int64_t count, const Tensor& tensor, int64_t first) const;
  /// Rounds floats to the dtype. `buffer` has room for as many.
  void round(float* values, int64_t count, float* buffer) const;

 private:
  const TokenKernels* loops_ = nullptr;
  int64_t bytes_;
  /// Null for float32.
  ops::ElementLoop widen_ = nullptr;
  ops::ElementLoop narrow_ = nullptr;
};

Kernel cached_attention(const Request& request);
/// For `fused_linear` and `gated_linear`.
Kernel few_rows(const Request& request);

}  // namespace lockstep::cpu

#pragma once

#include <memory>
#include <optional>

#include "ops/cuda/gpu.h"

namespace lockstep::cuda {

/// `y = a @ b + bias + residual` for a batch of dense row-major matrices, with a bias for each column.
struct GemmShape {
  DType dtype = DType::F32;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 1;
  bool transpose_a = false;
  bool transpose_b = false;
  int64_t batch = 1;
  /// One matrix serves the whole batch.
  bool shares_a = false;
  bool shares_b = false;
  bool has_bias = false;
  /// `y` is f32, and so not rounded to a narrower `dtype`.
  bool gives_f32 = false;
};

/// A product by cuBLASLt. Its heuristic picks the algorithm: timing them would pick another from one process to the
/// next, and with it other roundings.
class Gemm {
 public:
  /// Nothing where the library has no algorithm for the shape.
  static std::optional<Gemm> plan(Gpu& gpu, const GemmShape& shape);

  int64_t workspace_bytes() const;
  void run(Gpu& gpu, const void* a, const void* b, void* y, void* workspace, const void* bias = nullptr,
           const void* residual = nullptr) const;

 private:
  struct Plan;

  explicit Gemm(std::shared_ptr<const Plan> plan) : plan_(std::move(plan)) {}

  std::shared_ptr<const Plan> plan_;
};

}  // namespace lockstep::cuda

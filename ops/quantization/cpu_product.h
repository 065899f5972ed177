#pragma once

#include <functional>
#include <string>

#include "ops/quantization/cpu.h"

// What the integer products and convolutions share. Both are products of u8 rows, made of runs of adjacent codes, and
// i8 weights. Codes of the other signedness are moved by 128, with their zero points.
namespace lockstep::cpu {

struct IntegerProduct {
  /// One matrix of the result: a group of a convolution, or an entry of a batch.
  struct Part {
    /// Where it starts in the codes and in the result.
    int64_t x = 0;
    int64_t y = 0;
    /// Which of the weight's matrices it takes, and the channel of its first column.
    int64_t matrix = 0;
    int64_t channel = 0;
  };

  std::vector<Part> parts;
  /// Where each row starts in its part, and where each run lies from there.
  Dims starts;
  Dims runs = {0};
  int64_t run_length = 0;
  int64_t columns = 0;
  int64_t y_stride = 0;
  /// Each column has a code of its own in each run.
  bool is_depthwise = false;

  /// Where the weight for each code of a row lies in the first column, and how far the columns lie apart.
  Dims weight_places;
  int64_t column_stride = 0;
  /// Names those two for the cache of packed weights.
  std::string weight_layout;

  /// Where rows cannot be read from the operand itself: the size of a copy in u8, and how to make it.
  int64_t staged_bytes = 0;
  std::function<void(const KernelCall& call, uint8_t* staged)> stage;
};

/// The zero point of the first operand, once that is in u8.
int32_t unsigned_zero(const KernelCall& call);

/// Copies codes of the first operand into u8.
void copy_unsigned(const KernelCall& call, int64_t first, int64_t count, uint8_t* y);

/// No kernel where the loops cannot do the node's requantization.
Kernel integer_product_kernel(const Request& request, IntegerProduct product);

}  // namespace lockstep::cpu

#pragma once

#include <cstdint>
#include <type_traits>

#include "core/tensors/dtype.h"

// The matrix product of the plain kernels.
namespace lockstep::ops {

/// Calls `visitor(std::type_identity<T>{})` with double for floats, and for integers with uint64_t, whose sums and
/// products wrap like those of every narrower type.
template <typename Visitor>
void visit_accumulator(DType dtype, Visitor&& visitor) {
  if (is_floating(dtype)) {
    visitor(std::type_identity<double>{});
  } else {
    visitor(std::type_identity<uint64_t>{});
  }
}

template <typename T>
struct StridedMatrix {
  const T* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;

  StridedMatrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }
};

/// `c += a * b`, where `b` and `c` are dense with `width` columns.
template <typename T>
void multiply_add(const StridedMatrix<T>& a, const T* b, T* c, int64_t width) {
  for (int64_t i = 0; i < a.rows; ++i) {
    T* sums = c + i * width;
    for (int64_t k = 0; k < a.columns; ++k) {
      const T factor = a.data[i * a.row_stride + k * a.column_stride];
      const T* row = b + k * width;
#pragma omp simd
      for (int64_t j = 0; j < width; ++j) sums[j] += factor * row[j];
    }
  }
}

}  // namespace lockstep::ops

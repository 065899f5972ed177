#pragma once

#include <cstdint>

namespace lockstep::cpu {

/// A row-major matrix, or with `transposed` a column-major one.
template <typename T>
struct MatrixView {
  const T* data = nullptr;
  int64_t stride = 0;
  bool transposed = false;

  MatrixView from(int64_t row, int64_t column) const {
    return {data + (transposed ? column * stride + row : row * stride + column), stride, transposed};
  }
};

struct ProductSizes {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
};

/// `c += a @ b` on one thread, for float and double.
template <typename T>
void add_product(const ProductSizes& sizes, const MatrixView<T>& a, const MatrixView<T>& b, T* c, int64_t c_stride);

}  // namespace lockstep::cpu

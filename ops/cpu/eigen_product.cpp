#include "ops/cpu/eigen_product.h"

// The callers share out the work themselves.
#define EIGEN_DONT_PARALLELIZE
#include <Eigen/Core>

namespace lockstep::cpu {
namespace {

template <typename T, int Order>
using Mapped = Eigen::Map<const Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Order>, 0, Eigen::OuterStride<>>;

template <typename T, typename Action>
void with_map(const MatrixView<T>& matrix, int64_t rows, int64_t columns, const Action& action) {
  const Eigen::OuterStride<> stride(matrix.stride);
  if (matrix.transposed) {
    action(Mapped<T, Eigen::ColMajor>(matrix.data, rows, columns, stride));
  } else {
    action(Mapped<T, Eigen::RowMajor>(matrix.data, rows, columns, stride));
  }
}

}  // namespace

template <typename T>
void add_product(const ProductSizes& sizes, const MatrixView<T>& a, const MatrixView<T>& b, T* c, int64_t c_stride) {
  Eigen::Map<Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>, 0, Eigen::OuterStride<>> result(
      c, sizes.rows, sizes.columns, Eigen::OuterStride<>(c_stride));
  with_map(a, sizes.rows, sizes.depth, [&](const auto& left) {
    with_map(b, sizes.depth, sizes.columns, [&](const auto& right) { result.noalias() += left * right; });
  });
}

template void add_product(const ProductSizes&, const MatrixView<float>&, const MatrixView<float>&, float*, int64_t);
template void add_product(const ProductSizes&, const MatrixView<double>&, const MatrixView<double>&, double*, int64_t);

}  // namespace lockstep::cpu

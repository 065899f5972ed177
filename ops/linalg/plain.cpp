#include "ops/plain.h"

#include <Eigen/Eigenvalues>
#include <Eigen/QR>
#include <Eigen/SVD>
#include <cmath>
#include <numeric>

#include "ops/linalg/rules.h"

// Eigen's own LU is for square matrices alone, and its Cholesky does not say where it failed.
namespace lockstep::ops {
namespace {

using Matrix = Eigen::MatrixXd;

int64_t batch_count(const Tensor& matrices) {
  return element_count(std::span(matrices.dims()).first(matrices.rank() - 2));
}

Matrix read_matrix(const Tensor& matrices, int64_t item) {
  Matrix transposed(matrices.dim(-1), matrices.dim(-2));  // Eigen stores by columns.
  const std::byte* first = matrices.data() + item * transposed.size() * size_of(matrices.dtype());
  convert_elements(matrices.dtype(), first, DType::F64, transposed.data(), transposed.size());
  return transposed.transpose();
}

void write_matrix(const Tensor& matrices, int64_t item, const Matrix& matrix) {
  const Matrix transposed = matrix.transpose();
  std::byte* first = matrices.data() + item * matrix.size() * size_of(matrices.dtype());
  convert_elements(DType::F64, transposed.data(), matrices.dtype(), first, matrix.size());
}

Matrix symmetric_part(const Matrix& a) { return (a + a.transpose()) / 2; }

struct Svd {
  Matrix u;
  Eigen::VectorXd s;
  Matrix v;
};

Svd decompose(const Matrix& a, bool complete) {
  if (!a.allFinite()) throw Error::bad_input("a singular value decomposition needs finite elements");
  if (a.size() == 0) {
    const auto basis = [&](int64_t length) -> Matrix { return Matrix::Identity(length, complete ? length : 0); };
    return {basis(a.rows()), {}, basis(a.cols())};
  }
  // Eigen 5 deprecates options given at run time, which are all that Eigen 3.4 has.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  const Eigen::JacobiSVD<Matrix, Eigen::HouseholderQRPreconditioner> svd(
      a, complete ? Eigen::ComputeFullU | Eigen::ComputeFullV : Eigen::ComputeThinU | Eigen::ComputeThinV);
#pragma GCC diagnostic pop
  return {svd.matrixU(), svd.singularValues(), svd.matrixV()};
}

/// Taylor's series on a matrix scaled to a norm below one, squared back up. Each squaring doubles the error, so
/// they run in extended precision.
Matrix exponential(const Matrix& a) {
  using Extended = Eigen::Matrix<long double, Eigen::Dynamic, Eigen::Dynamic>;
  if (!a.allFinite()) return Matrix::Constant(a.rows(), a.cols(), NAN);
  int squarings = 0;
  std::frexp(std::max(a.cwiseAbs().colwise().sum().maxCoeff(), 0.5), &squarings);
  const Extended scaled = a.cast<long double>() * std::ldexp(1.0L, -squarings);
  const Extended one = Extended::Identity(a.rows(), a.cols());
  Extended result = one;
  for (int term = 21; term > 0; --term) result = one + scaled.lazyProduct(result).eval() / term;
  for (; squarings > 0; --squarings) result = result.lazyProduct(result).eval();
  return result.cast<double>();
}

}  // namespace

void triangular_solve_plain(const KernelCall& call, const TriangularSolveAttributes& attributes) {
  for (int64_t item = 0; item < batch_count(call.input()); ++item) {
    const Matrix a = read_matrix(call.input(), item);
    Matrix x = read_matrix(call.input(1), item);
    const int64_t n = a.rows();
    for (int64_t step = 0; step < n; ++step) {
      const int64_t row = attributes.upper ? n - 1 - step : step;
      const int64_t first = attributes.upper ? 0 : row + 1;
      const int64_t rest = n - 1 - step;
      for (int64_t column = 0; column < x.cols(); ++column) {
        if (!attributes.unit_diagonal) x(row, column) /= a(row, row);
        x.col(column).segment(first, rest) -= a.col(row).segment(first, rest) * x(row, column);
      }
    }
    write_matrix(call.output(), item, x);
  }
}

void lu_plain(const KernelCall& call) {
  int64_t* pivots = call.output(1).data<int64_t>();
  for (int64_t item = 0; item < batch_count(call.input()); ++item) {
    Matrix a = read_matrix(call.input(), item);
    for (int64_t step = 0; step < std::min(a.rows(), a.cols()); ++step) {
      int64_t pivot = step;
      for (int64_t row = step + 1; row < a.rows(); ++row) {
        if (std::abs(a(row, step)) > std::abs(a(pivot, step))) pivot = row;
      }
      *pivots++ = pivot;
      a.row(step).swap(a.row(pivot));
      const int64_t below = a.rows() - step - 1;
      if (a(step, step) != 0) a.col(step).tail(below) /= a(step, step);
      for (int64_t column = step + 1; column < a.cols(); ++column) {
        a.col(column).tail(below) -= a.col(step).tail(below) * a(step, column);
      }
    }
    write_matrix(call.output(), item, a);
  }
}

void pivot_order_plain(const KernelCall& call, const PivotOrderAttributes&) {
  const int64_t rows = call.output().dim(-1);
  const int64_t* pivot = call.input().data<int64_t>();
  for (int64_t item = 0; item < call.output().count() / rows; ++item) {
    int64_t* order = call.output().data<int64_t>() + item * rows;
    std::iota(order, order + rows, 0);
    for (int64_t step = 0; step < call.input().dim(-1); ++step, ++pivot) {
      if (*pivot < 0 || *pivot >= rows)
        throw Error::bad_input("the pivot {} is out of range for {} rows", *pivot, rows);
      std::swap(order[step], order[*pivot]);
    }
  }
}

void cholesky_plain(const KernelCall& call) {
  for (int64_t item = 0; item < batch_count(call.input()); ++item) {
    Matrix l = symmetric_part(read_matrix(call.input(), item));
    int64_t& failed_at = call.output(1).data<int64_t>()[item] = 0;
    for (int64_t step = 0; step < l.rows(); ++step) {
      l.col(step).head(step).setZero();
      if (failed_at == 0 && !(l(step, step) > 0)) failed_at = step + 1;
      if (failed_at != 0) continue;
      l.col(step) /= std::sqrt(l(step, step));
      for (int64_t column = step + 1; column < l.rows(); ++column) l.col(column) -= l.col(step) * l(column, step);
    }
    write_matrix(call.output(), item, l);
  }
}

void qr_plain(const KernelCall& call, const QrAttributes&) {
  const int64_t inner = call.output().dim(-1);
  for (int64_t item = 0; item < batch_count(call.input()); ++item) {
    const Eigen::HouseholderQR<Matrix> qr(read_matrix(call.input(), item));
    const Matrix q = qr.householderQ();
    const Matrix r = qr.matrixQR().triangularView<Eigen::Upper>();
    write_matrix(call.output(0), item, q.leftCols(inner));
    write_matrix(call.output(1), item, r.topRows(inner));
  }
}

void eigh_plain(const KernelCall& call) {
  for (int64_t item = 0; item < batch_count(call.input()); ++item) {
    const Eigen::SelfAdjointEigenSolver<Matrix> solver(symmetric_part(read_matrix(call.input(), item)));
    if (solver.info() != Eigen::Success) throw Error::bad_input("the eigenvalues of matrix {} did not converge", item);
    write_matrix(call.output(0), item, solver.eigenvalues());
    write_matrix(call.output(1), item, solver.eigenvectors());
  }
}

void svd_plain(const KernelCall& call, const SvdAttributes& attributes) {
  for (int64_t item = 0; item < batch_count(call.input()); ++item) {
    const Svd svd = decompose(read_matrix(call.input(), item), attributes.complete);
    write_matrix(call.output(0), item, svd.u);
    write_matrix(call.output(1), item, svd.s);
    write_matrix(call.output(2), item, svd.v);
  }
}

void pinv_plain(const KernelCall& call, const PinvAttributes& attributes) {
  const Reader<double> cutoff(call.input(1));
  for (int64_t item = 0; item < batch_count(call.input()); ++item) {
    const Matrix a = read_matrix(call.input(), item);
    Svd svd = decompose(attributes.symmetric ? Matrix(a.selfadjointView<Eigen::Lower>()) : a, false);
    for (int64_t i = 0; i < svd.s.size(); ++i) {
      // The cutoff may be one of these values as `svd` gives it, which is rounded.
      svd.v.col(i) *= round_to(call.input().dtype(), svd.s[i]) > cutoff[item] ? 1 / svd.s[i] : 0;
    }
    write_matrix(call.output(), item, svd.v * svd.u.transpose());
  }
}

void matrix_exp_plain(const KernelCall& call) {
  for (int64_t item = 0; item < batch_count(call.input()); ++item) {
    write_matrix(call.output(), item, exponential(read_matrix(call.input(), item)));
  }
}

}  // namespace lockstep::ops

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/tensors/tensor.h"
#include "parity/report/report.h"

// Measures of how two tensors differ. A complex number counts as its two parts.
namespace lockstep {

/// Floating or complex.
constexpr bool is_inexact(DType dtype) { return is_floating(dtype) || is_complex(dtype); }
/// The spacing of a dtype's numbers above 1; 0 for integers and bool.
double epsilon_of(DType dtype);
bool same_type(const Tensor& a, const Tensor& b);
bool same_bytes(const Tensor& a, const Tensor& b);
/// A complex tensor as its parts along a last axis; any other as it is.
Tensor as_parts(const Tensor& tensor);

/// The elements, with a complex one as two.
std::vector<double> real_values(const Tensor& tensor);
/// The largest finite magnitude; 0 where there is none.
double largest_magnitude(const Tensor& tensor);

/// The magnitude from which `values` are a mask, such as -1e4 or -1e9 among logits: huge, and far from all the rest.
/// Infinite where they have none.
double mask_level(const std::vector<double>& values);
/// Whether both are masks beyond float16's range, where a port must use another number or an infinity.
bool are_both_masked(double reference, double other, double level);
/// `other` with the reference's mask wherever both are masked. Both are floating.
Tensor with_masks_of(const Tensor& reference, const Tensor& other);

/// The little that comparing thousands of intermediates needs. Errors are infinite where the counts differ, or a NaN
/// or an infinity is out of place.
struct Distance {
  double rms = 0;
  double max = 0;
  double reference_rms = 0;
  double reference_max = 0;

  double relative() const { return rms == 0 ? 0 : rms / reference_rms; }
};
Distance distance(const Tensor& reference, const Tensor& other);

/// The RMS error over the reference's RMS value; infinite where a NaN or an infinity is out of place.
double relative_error(const Statistics& statistics);

/// The statistics of one output in one trial, or summed over several.
class StatisticsSum {
 public:
  StatisticsSum() = default;
  /// The two tensors have the same sizes.
  StatisticsSum(int trial, const Tensor& reference, const Tensor& other, const Tolerance& tolerance);

  StatisticsSum& operator+=(const StatisticsSum& more);
  Statistics result() const;

 private:
  /// Sums over pairs of finite values. The squares of large doubles need the wider exponent.
  struct Moments {
    int64_t count = 0;
    long double reference = 0;
    long double other = 0;
    long double reference_squares = 0;
    long double other_squares = 0;
    long double products = 0;
    long double error_squares = 0;

    void add(long double a, long double b, long double error);
    Moments& operator+=(const Moments& more);
    double cosine() const;
    double sqnr() const;
    double correlation() const;
  };

  void add_top1(const Dims& dims, const std::vector<double>& reference, const std::vector<double>& other);

  Statistics statistics_;
  Moments masked_;
  Moments unmasked_;
};

ErrorMap map_errors(const Tensor& reference, const Tensor& other);

/// Whether two tensors of indices into `sorted` pick equal values, each without picking an element twice.
bool same_up_to_ties(const Tensor& sorted, const Tensor& reference, const Tensor& other);

/// Two significant digits, for sentences and tables: "3.1e-07".
std::string brief(double number);

}  // namespace lockstep

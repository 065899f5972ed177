#include "parity/verdict/statistics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <optional>
#include <ranges>
#include <span>

namespace lockstep {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kMapRows = 32;
constexpr int64_t kMapColumns = 64;

bool same_number(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

/// |reference - other| for each element. Integers subtract exactly, since doubles merge those beyond 2^53.
std::vector<double> absolute_errors(const Tensor& reference, const Tensor& other, const std::vector<double>& a,
                                    const std::vector<double>& b) {
  std::vector<double> errors(a.size());
  if (is_integer(reference.dtype()) && other.dtype() == reference.dtype()) {
    const std::vector<int64_t> x = reference.integers();
    const std::vector<int64_t> y = other.integers();
    for (size_t i = 0; i < x.size(); ++i) {
      const uint64_t up = static_cast<uint64_t>(x[i]) - static_cast<uint64_t>(y[i]);
      errors[i] = std::max(std::abs(a[i] - b[i]), static_cast<double>(std::min(up, -up)));
    }
    return errors;
  }
  for (size_t i = 0; i < a.size(); ++i) {
    const double error = std::abs(a[i] - b[i]);
    errors[i] = std::isfinite(error) ? error : same_number(a[i], b[i]) ? 0 : kInfinity;
  }
  return errors;
}

Dims unravel(int64_t flat, const Dims& dims) {
  Dims index(dims.size());
  for (size_t axis = dims.size(); axis-- > 0;) {
    index[axis] = flat % dims[axis];
    flat /= dims[axis];
  }
  return index;
}

double last_place(DType dtype, double value) {
  if (!is_inexact(dtype)) return 1;
  const FloatLimits limits = float_limits(real_dtype(dtype));
  return std::ldexp(limits.epsilon, std::ilogb(std::max(std::abs(value), limits.smallest_normal)));
}

void count_special(double value, SpecialValues& special) {
  special.nan += std::isnan(value) ? 1 : 0;
  special.infinite += std::isinf(value) ? 1 : 0;
}

/// A row of equal values has none.
std::optional<int64_t> top_of(std::span<const double> row) {
  const auto top = std::ranges::max_element(row);
  return *top == std::ranges::min(row) ? std::nullopt : std::optional(top - row.begin());
}

bool picks_equal_values(const std::vector<double>& values, const Dims& dims, int64_t axis, int64_t picked,
                        const std::vector<int64_t>& reference, const std::vector<int64_t>& other) {
  const int64_t length = dims[axis];
  const int64_t inner = dense_strides(dims)[axis];
  std::vector<bool> taken(values.size(), false);
  for (int64_t i = 0; i < std::ssize(other); ++i) {
    if (std::min(reference[i], other[i]) < 0 || std::max(reference[i], other[i]) >= length) return false;
    const int64_t line = (i / (picked * inner) * length * inner) + (i % inner);
    const int64_t place = line + (other[i] * inner);
    if (taken[place] || !same_number(values[place], values[line + (reference[i] * inner)])) return false;
    taken[place] = true;
  }
  return true;
}

template <typename Sum>
Distance distance_in(const Tensor& left, const Tensor& right) {
  constexpr int64_t kChunk = 1024;
  std::array<double, 2 * kChunk> buffer{};
  double* const a = buffer.data();
  double* const b = a + kChunk;
  double largest_error = 0;
  double largest = 0;
  Sum error_squares = 0;
  Sum reference_squares = 0;
  for (int64_t start = 0; start < left.count(); start += kChunk) {
    const int64_t count = std::min(kChunk, left.count() - start);
    convert_elements(left.dtype(), left.data() + (start * size_of(left.dtype())), DType::F64, a, count);
    convert_elements(right.dtype(), right.data() + (start * size_of(right.dtype())), DType::F64, b, count);
    for (int64_t i = 0; i < count; ++i) {
      const double error = std::fabs(a[i] - b[i]);
      if (!(error < kInfinity)) {
        if (!same_number(a[i], b[i])) largest_error = kInfinity;
        continue;
      }
      largest_error = std::max(largest_error, error);
      largest = std::max(largest, std::fabs(a[i]));
      error_squares += static_cast<Sum>(error) * error;
      reference_squares += static_cast<Sum>(a[i]) * a[i];
    }
  }
  const auto rms = [&](Sum squares) {
    return static_cast<double>(std::sqrt(squares / std::max<Sum>(left.count(), 1)));
  };
  return {std::isinf(largest_error) ? kInfinity : rms(error_squares), largest_error, rms(reference_squares), largest};
}

}  // namespace

double epsilon_of(DType dtype) { return is_inexact(dtype) ? float_limits(real_dtype(dtype)).epsilon : 0; }

bool same_type(const Tensor& a, const Tensor& b) { return a.dtype() == b.dtype() && a.dims() == b.dims(); }

bool same_bytes(const Tensor& a, const Tensor& b) {
  return same_type(a, b) && std::equal(a.data<char>(), a.data<char>() + a.byte_size(), b.data<char>());
}

Tensor as_parts(const Tensor& tensor) {
  if (!is_complex(tensor.dtype())) return tensor;
  Dims dims = tensor.dims();
  dims.push_back(2);
  return {real_dtype(tensor.dtype()), dims, tensor.data(), tensor.owner()};
}

std::vector<double> real_values(const Tensor& tensor) { return as_parts(tensor).reals(); }

double largest_magnitude(const Tensor& tensor) {
  double largest = 0;
  for (const double value : real_values(tensor)) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

double mask_level(const std::vector<double>& values) {
  constexpr double kGap = 16;
  // Large activations are no mask, so a small one must be negative.
  constexpr double kLeastNegative = 64;
  constexpr double kLeastPositive = 8192;
  double largest_positive = 0;
  // The least and the largest magnitude in each binade, with all the small ones in the first.
  std::map<int, std::pair<double, double>> binades = {{0, {0, 0}}};
  double& largest_small = binades[0].second;
  for (const double value : values) {
    const double size = std::abs(value);
    if (!std::isfinite(size)) continue;
    largest_positive = std::max(largest_positive, value);
    if (size < kLeastNegative) {
      largest_small = std::max(largest_small, size);
      continue;
    }
    auto& [least, largest] = binades.try_emplace(std::ilogb(size), size, size).first->second;
    least = std::min(least, size);
    largest = std::max(largest, size);
  }
  double level = kInfinity;
  double below = 0;
  for (const auto& [least, largest] : binades | std::views::values) {
    if (least > 0 && least >= kGap * below && (least >= kLeastPositive || least > largest_positive)) {
      level = least;
      // With only zeros below, these may be the values, and a mask may follow.
      if (below > 0) break;
    }
    below = largest;
  }
  return level;
}

bool are_both_masked(double reference, double other, double level) {
  const double lowest_half = -float_limits(DType::F16).largest;
  return reference <= -level && reference <= lowest_half && other <= lowest_half;
}

Tensor with_masks_of(const Tensor& reference, const Tensor& other) {
  const std::vector<double> wanted = reference.reals();
  const double level = mask_level(wanted);
  if (std::isinf(level)) return other;
  std::vector<double> values = other.reals();
  for (size_t i = 0; i < values.size(); ++i) {
    if (are_both_masked(wanted[i], values[i], level)) values[i] = wanted[i];
  }
  return Tensor::from_reals(DType::F64, other.dims(), values);
}

Distance distance(const Tensor& reference, const Tensor& other) {
  const Tensor left = as_parts(reference);
  const Tensor right = as_parts(other);
  if (left.count() != right.count()) return {.rms = kInfinity, .max = kInfinity, .reference_rms = 1};

  // Only the squares of doubles need the wider exponent, which is several times slower.
  const bool is_double = left.dtype() == DType::F64 || right.dtype() == DType::F64;
  Distance result = is_double ? distance_in<long double>(left, right) : distance_in<double>(left, right);
  const bool integers_merged = result.max == 0 && left.count() > 0 && is_integer(left.dtype()) &&
                               left.dtype() == right.dtype() &&
                               std::memcmp(left.data(), right.data(), left.byte_size()) != 0;
  if (integers_merged) {
    result.max = 1;
    result.rms = 1 / std::sqrt(static_cast<double>(left.count()));
  }
  return result;
}

double relative_error(const Statistics& statistics) {
  return statistics.misplaced > 0 ? kInfinity : statistics.rms == 0 ? 0 : statistics.rms / statistics.reference_rms;
}

StatisticsSum::StatisticsSum(int trial, const Tensor& reference, const Tensor& other, const Tolerance& tolerance) {
  const std::vector<double> a = real_values(reference);
  const std::vector<double> b = real_values(other);
  const std::vector<double> errors = absolute_errors(reference, other, a, b);
  const Dims dims = as_parts(reference).dims();
  const auto note = [&](Extreme& extreme, double error, int64_t i) {
    if (error > extreme.error) extreme = {error, trial, unravel(i, dims), a[i], b[i]};
  };

  const double mask = mask_level(a);
  int64_t outside = 0;
  for (int64_t i = 0; i < std::ssize(a); ++i) {
    const double error = errors[i];
    if (!std::isfinite(a[i]) || !std::isfinite(b[i])) {
      count_special(a[i], statistics_.reference_special);
      count_special(b[i], statistics_.other_special);
      if (error == 0) continue;
      ++statistics_.misplaced;
      ++statistics_.unequal;
      ++outside;
      note(statistics_.max_abs, error, i);
      continue;
    }
    (std::abs(a[i]) >= mask ? masked_ : unmasked_).add(a[i], b[i], error);
    statistics_.reference_max = std::max(statistics_.reference_max, std::abs(a[i]));
    if (error == 0) continue;
    ++statistics_.unequal;
    if (error > tolerance.at(a[i])) ++outside;
    note(statistics_.max_abs, error, i);
    note(statistics_.max_rel, error / std::abs(a[i]), i);
    statistics_.max_ulp = std::max(statistics_.max_ulp, error / last_place(reference.dtype(), a[i]));
  }
  statistics_.count += std::ssize(a);
  statistics_.outside += outside;
  if (is_floating(reference.dtype())) add_top1(dims, a, b);
}

StatisticsSum& StatisticsSum::operator+=(const StatisticsSum& more) {
  const Statistics& added = more.statistics_;
  for (const auto count : {&Statistics::count, &Statistics::unequal, &Statistics::outside, &Statistics::misplaced,
                           &Statistics::rows, &Statistics::top1_agreeing})
    statistics_.*count += added.*count;
  for (const auto special : {&Statistics::reference_special, &Statistics::other_special}) {
    (statistics_.*special).nan += (added.*special).nan;
    (statistics_.*special).infinite += (added.*special).infinite;
  }
  for (const auto extreme : {&Statistics::max_abs, &Statistics::max_rel}) {
    if ((added.*extreme).error > (statistics_.*extreme).error) statistics_.*extreme = added.*extreme;
  }
  for (const auto largest : {&Statistics::max_ulp, &Statistics::reference_max})
    statistics_.*largest = std::max(statistics_.*largest, added.*largest);
  masked_ += more.masked_;
  unmasked_ += more.unmasked_;
  return *this;
}

void StatisticsSum::add_top1(const Dims& dims, const std::vector<double>& reference, const std::vector<double>& other) {
  // Logits are [classes], [batch, classes] or [batch, position, classes].
  if (dims.empty() || dims.size() > 3 || dims.back() < 2) return;
  const int64_t classes = dims.back();
  for (int64_t start = 0; start < std::ssize(reference); start += classes) {
    const std::span own = std::span(reference).subspan(start, classes);
    if (std::ranges::any_of(own, [](double value) { return std::isnan(value); })) continue;
    ++statistics_.rows;
    if (top_of(own) == top_of(std::span(other).subspan(start, classes))) ++statistics_.top1_agreeing;
  }
}

Statistics StatisticsSum::result() const {
  Statistics result = statistics_;
  Moments all = unmasked_;
  all += masked_;
  if (all.count == 0) return result;
  result.rms = static_cast<double>(std::sqrt(all.error_squares / all.count));
  result.reference_rms = static_cast<double>(std::sqrt(all.reference_squares / all.count));
  // Beside a mask, zeros alone have no size that an error could be measured by.
  const Moments& rest = unmasked_.reference_squares > 0 ? unmasked_ : all;
  result.cosine = std::min(all.cosine(), rest.cosine());
  result.sqnr = std::min(all.sqnr(), rest.sqnr());
  result.correlation = std::min(all.correlation(), rest.correlation());
  return result;
}

void StatisticsSum::Moments::add(long double a, long double b, long double error) {
  *this += {1, a, b, a * a, b * b, a * b, error * error};
}

StatisticsSum::Moments& StatisticsSum::Moments::operator+=(const Moments& more) {
  count += more.count;
  reference += more.reference;
  other += more.other;
  reference_squares += more.reference_squares;
  other_squares += more.other_squares;
  products += more.products;
  error_squares += more.error_squares;
  return *this;
}

double StatisticsSum::Moments::cosine() const {
  if (error_squares == 0) return 1;
  const long double norms = std::sqrt(reference_squares * other_squares);
  return norms > 0 ? std::clamp(static_cast<double>(products / norms), -1.0, 1.0) : 0;
}

double StatisticsSum::Moments::sqnr() const {
  return error_squares == 0 ? kInfinity : static_cast<double>(10 * std::log10(reference_squares / error_squares));
}

double StatisticsSum::Moments::correlation() const {
  // Values that vary by less than this share of their squares vary by rounding alone.
  constexpr long double kFlat = 1e-12;
  if (error_squares == 0) return 1;
  const long double reference_variation = reference_squares - (reference * reference / count);
  const long double other_variation = other_squares - (other * other / count);
  if (reference_variation <= kFlat * reference_squares) return 1;
  if (other_variation <= kFlat * other_squares) return 0;
  return static_cast<double>((products - (reference * other / count)) /
                             std::sqrt(reference_variation * other_variation));
}

ErrorMap map_errors(const Tensor& reference, const Tensor& other) {
  const std::vector<double> errors = absolute_errors(reference, other, real_values(reference), real_values(other));
  if (errors.empty()) return {};
  ErrorMap map{.dims = as_parts(reference).dims()};
  const int64_t width = map.dims.empty() ? 1 : map.dims.back();
  const int64_t height = std::ssize(errors) / width;
  map.rows = static_cast<int>(std::min(height, kMapRows));
  map.columns = static_cast<int>(std::min(width, kMapColumns));
  map.cells.resize(static_cast<size_t>(map.rows) * map.columns);

  std::map<int, int64_t> decades;
  for (int64_t i = 0; i < std::ssize(errors); ++i) {
    if (errors[i] == 0) continue;
    double& cell = map.cells[(i / width * map.rows / height * map.columns) + (i % width * map.columns / width)];
    cell = std::max(cell, errors[i]);
    if (std::isfinite(errors[i])) ++decades[static_cast<int>(std::floor(std::log10(errors[i])))];
  }
  if (decades.empty()) return map;
  map.lowest_exponent = decades.begin()->first;
  map.histogram.resize(decades.rbegin()->first - map.lowest_exponent + 1);
  for (const auto& [exponent, count] : decades) map.histogram[exponent - map.lowest_exponent] = count;
  return map;
}

bool same_up_to_ties(const Tensor& sorted, const Tensor& reference, const Tensor& other) {
  if (!sorted || !same_type(reference, other) || !is_integer(other.dtype()) || sorted.rank() != other.rank())
    return false;
  const std::vector<double> values = sorted.reals();
  for (int64_t axis = 0; axis < sorted.rank(); ++axis) {
    Dims dims = other.dims();
    dims[axis] = sorted.dim(axis);
    if (dims != sorted.dims()) continue;
    if (picks_equal_values(values, dims, axis, other.dim(axis), reference.integers(), other.integers())) return true;
  }
  return false;
}

std::string brief(double number) {
  // Whole numbers of a few digits read better than their exponent form.
  return std::abs(number) >= 100 && std::abs(number) < 1e5 ? with_digits(std::round(number), 5)
                                                           : with_digits(number, 2);
}

}  // namespace lockstep

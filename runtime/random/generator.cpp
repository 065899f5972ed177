#include "runtime/random/generator.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>
#include <utility>

#include "runtime/random/philox.h"

namespace lockstep {
namespace {

constexpr double kTwoPi = 2 * std::numbers::pi;

template <typename Float>
double low_bits_as_fraction(uint64_t bits) {
  constexpr uint64_t kSteps = uint64_t{1} << std::numeric_limits<Float>::digits;
  return static_cast<double>(bits % kSteps) / kSteps;
}

class MersenneGenerator final : public Generator {
 public:
  explicit MersenneGenerator(uint64_t seed) : engine_(static_cast<uint32_t>(seed)) {}

  uint32_t operator()() override { return static_cast<uint32_t>(engine_()); }

  void fill_units(DType dtype, std::span<double> units) override {
    for (double& element : units) element = unit(dtype);
  }

  void fill_normal(DType dtype, bool is_contiguous, std::span<double> normals) override {
    if (!is_contiguous || normals.size() < kBatch) {
      for (double& element : normals) element = normal();
      return;
    }
    const size_t rest = normals.size() % kBatch;
    for (size_t start = 0; start + kBatch <= normals.size(); start += kBatch)
      fill_batch(dtype, normals.subspan(start, kBatch));
    if (rest == 0) return;
    // PyTorch draws units for the rest and drops them, except in half types, then draws the last batch anew.
    if (!is_half(dtype)) fill_units(dtype, normals.last(rest));
    fill_batch(dtype, normals.last(kBatch));
  }

  void fill_bits(bool is_wide, std::span<uint64_t> bits) override {
    for (uint64_t& element : bits) element = is_wide ? two_words() : (*this)();
  }

 private:
  static constexpr size_t kBatch = 16;

  void fill_batch(DType dtype, std::span<double> batch) {
    fill_units(dtype, batch);
    for (size_t i = 0; i < kBatch / 2; ++i) {
      const double radius = std::sqrt(-2 * std::log(1 - batch[i]));
      const double angle = kTwoPi * batch[i + kBatch / 2];
      batch[i] = radius * std::cos(angle);
      batch[i + kBatch / 2] = radius * std::sin(angle);
    }
  }

  std::mt19937 engine_;
};

class PhiloxGenerator final : public Generator {
 public:
  explicit PhiloxGenerator(uint64_t seed) : seed_(seed) {}

  uint32_t operator()() override {
    if (words_used_ == words_.size()) {
      words_ = philox(seed_, 0, next_block_++);
      words_used_ = 0;
    }
    return words_.at(words_used_++);
  }

  void fill_units(DType dtype, std::span<double> units) override {
    fill(units, dtype == DType::F64, [&](const PhiloxBlock& words, size_t k) { return unit_of(dtype, words, k); });
  }

  void fill_normal(DType dtype, bool /*is_contiguous*/, std::span<double> normals) override {
    fill(normals, dtype == DType::F64, [&](const PhiloxBlock& words, size_t k) {
      const size_t pair = k - k % 2;
      const double angle = kTwoPi * unit_of(dtype, words, pair + 1);
      return std::sqrt(-2 * std::log(unit_of(dtype, words, pair))) * (k == pair ? std::sin(angle) : std::cos(angle));
    });
  }

  void fill_bits(bool is_wide, std::span<uint64_t> bits) override {
    fill(bits, is_wide, [&](const PhiloxBlock& words, size_t k) -> uint64_t {
      return is_wide ? (uint64_t{words.at(2 * k)} << 32U) | words.at(2 * k + 1) : words.at(k);
    });
  }

 private:
  static constexpr size_t kBlockThreads = 256;
  /// Those of an H100 or H200. PyTorch's own stream varies with the GPU for a draw that has more elements.
  static constexpr size_t kResidentThreads = size_t{132} * 2048;

  /// A block's unit number `k`, as cuRAND makes it.
  static double unit_of(DType dtype, const PhiloxBlock& words, size_t k) {
    if (dtype != DType::F64) return static_cast<float>(words.at(k)) * 0x1p-32F + 0x1p-33F;
    return static_cast<double>(words.at(2 * k) ^ (uint64_t{words.at(2 * k + 1)} << 21U)) * 0x1p-53 + 0x1p-54;
  }

  /// Each thread of PyTorch's kernel reads its own subsequence, and strides over the result. A block gives it two
  /// elements where they are wide, and else four.
  template <typename Element, typename Sample>
  void fill(std::span<Element> result, bool is_wide, Sample sample) {
    const size_t threads =
        std::min((result.size() + kBlockThreads - 1) / kBlockThreads * kBlockThreads, kResidentThreads);
    const size_t per_block = is_wide ? 2 : 4;
    for (size_t start = 0; start < result.size(); start += threads * per_block, ++next_block_) {
      for (size_t thread = 0; thread < threads; ++thread) {
        const PhiloxBlock words = philox(seed_, thread, next_block_);
        for (size_t k = 0, i = start + thread; k < per_block && i < result.size(); ++k, i += threads)
          result[i] = sample(words, k);
      }
    }
  }

  uint64_t seed_;
  uint64_t next_block_ = 0;
  PhiloxBlock words_{};
  size_t words_used_ = words_.size();
};

}  // namespace

std::unique_ptr<Generator> Generator::make(uint64_t seed, RandomStream stream) {
  if (stream == RandomStream::Philox) return std::make_unique<PhiloxGenerator>(seed);
  return std::make_unique<MersenneGenerator>(seed);
}

uint64_t Generator::two_words() {
  const uint64_t high = (*this)();
  return (high << 32U) | (*this)();
}

double Generator::unit(DType dtype) {
  return dtype == DType::F64 ? low_bits_as_fraction<double>(two_words()) : low_bits_as_fraction<float>((*this)());
}

double Generator::normal() {
  if (spare_normal_) return *std::exchange(spare_normal_, std::nullopt);
  const double angle = kTwoPi * unit();
  const double radius = std::sqrt(-2 * std::log1p(-unit()));
  spare_normal_ = radius * std::sin(angle);
  return radius * std::cos(angle);
}

}  // namespace lockstep

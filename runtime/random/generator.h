#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "runtime/random/draws.h"

namespace lockstep {

/// The state behind `torch.manual_seed`, and the primitive draws that PyTorch makes from it. It is also a
/// generator in the sense of <random>.
class Generator {
 public:
  using result_type = uint32_t;

  static std::unique_ptr<Generator> make(uint64_t seed, RandomStream stream);

  Generator() = default;
  Generator(const Generator&) = delete;
  Generator& operator=(const Generator&) = delete;
  virtual ~Generator() = default;

  static constexpr uint32_t min() { return 0; }
  static constexpr uint32_t max() { return UINT32_MAX; }
  /// The next word.
  virtual uint32_t operator()() = 0;
  uint64_t two_words();

  /// In [0, 1), with the precision of float64 where `dtype` is that, and else of float32.
  double unit(DType dtype = DType::F64);
  /// The units of one call of `rand`. On CUDA they may be 1 but not 0.
  virtual void fill_units(DType dtype, std::span<double> units) = 0;
  /// The standard normal numbers of one call of `randn`.
  virtual void fill_normal(DType dtype, bool is_contiguous, std::span<double> normals) = 0;
  /// The bits of one call of `randint`: two words each where it `is_wide`, and else one.
  virtual void fill_bits(bool is_wide, std::span<uint64_t> bits) = 0;
  double normal();

 private:
  /// Box and Muller's transform gives two numbers, and PyTorch keeps the second from call to call.
  std::optional<double> spare_normal_;
};

}  // namespace lockstep

#include "ops/cpu/vector_kernels.h"

#include <optional>
#include <string_view>

#include "ops/cpu/extensions.h"

#ifdef LOCKSTEP_HAS_HIGHWAY
#include "ops/cpu/simd_targets.h"
// After the choice of targets.
#include <hwy/targets.h>
#endif

namespace lockstep::cpu {
namespace {

std::optional<VectorKernels> choose_kernels() {
  const std::string_view limit = vector_limit();
  if (limit == "none") return std::nullopt;
#ifdef LOCKSTEP_HAS_HIGHWAY
  // Better targets have lower bits.
  if (limit == "baseline") hwy::DisableTargets(HWY_STATIC_TARGET - 1);
  if (limit == "avx2" || limit == "avx-vnni") hwy::DisableTargets(HWY_AVX2 - 1);
  VectorKernels kernels;
  add_vector_products(kernels);
  add_vector_windows(kernels);
  add_vector_elements(kernels);
  add_vector_rows(kernels);
  add_vector_tokens(kernels);
  return kernels;
#else
  return std::nullopt;
#endif
}

}  // namespace

const VectorKernels* vector_kernels() {
  static const std::optional<VectorKernels> kernels = choose_kernels();
  return kernels ? &*kernels : nullptr;
}

}  // namespace lockstep::cpu

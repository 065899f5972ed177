#include "ops/cpu/vector_kernels.h"

#include <cstdlib>
#include <optional>
#include <string_view>

#ifdef LOCKSTEP_HAS_HIGHWAY
#include "ops/cpu/simd_targets.h"
// After the choice of targets.
#include <hwy/targets.h>
#endif

namespace lockstep::cpu {
namespace {

std::optional<VectorKernels> choose_kernels() {
  const char* const variable = std::getenv("LOCKSTEP_CPU_VECTORS");  // NOLINT(concurrency-mt-unsafe): only read
  const std::string_view limit = variable != nullptr && *variable != '\0' ? variable : "best";
  if (limit == "none") return std::nullopt;
  if (limit != "best" && limit != "baseline") {
    throw Error::bad_input("LOCKSTEP_CPU_VECTORS is '{}', but must be best, baseline or none", printable(limit));
  }
#ifdef LOCKSTEP_HAS_HIGHWAY
  // Better targets have lower bits.
  if (limit == "baseline") hwy::DisableTargets(HWY_STATIC_TARGET - 1);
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

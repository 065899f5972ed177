#include "ops/quantization/cpu_loops.h"

#include <optional>

#include "ops/cpu/extensions.h"
#include "ops/cpu/vector_kernels.h"

namespace lockstep::cpu {

const CodeLoops* code_loops() {
  static const std::optional<CodeLoops> loops = []() -> std::optional<CodeLoops> {
    if (vector_kernels() == nullptr) return std::nullopt;
    CodeLoops chosen;
#ifdef LOCKSTEP_HAS_HIGHWAY
    choose_code_loops(chosen, extensions().avx512_vnni, extensions().avx_vnni);
#endif
    return chosen;
  }();
  return loops ? &*loops : nullptr;
}

}  // namespace lockstep::cpu

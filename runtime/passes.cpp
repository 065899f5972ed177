#include "runtime/passes.h"

namespace lockstep {

const std::vector<Pass>& optimization_passes() {
  static const std::vector<Pass> passes;
  return passes;
}

}  // namespace lockstep

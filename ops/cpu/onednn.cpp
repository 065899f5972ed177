#include "ops/cpu/onednn.h"

#include "core/system/shared_library.h"

namespace lockstep::cpu {

Kernel onednn_kernel(const Request& request) {
  Kernel kernel;
  if (request.dtype() == DType::F32 && SharedLibrary::has_module("onednn")) {
    SharedLibrary::module("onednn").function<PrepareOnednn>("lockstep_prepare_onednn")(request, kernel);
  }
  return kernel;
}

}  // namespace lockstep::cpu

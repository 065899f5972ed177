// This file is also a module of its own, `torch_version`. It uses nothing of LibTorch but one stable C function, so it
// loads beside any version, where the `torch` module could crash.
#include "converter/torch/version.h"

#include <torch/csrc/inductor/aoti_torch/c/shim.h>
#include <torch/version.h>

#include "converter/torch_module.h"
#include "core/error.h"

namespace lockstep::libtorch {

std::string running_version() {
  const uint64_t packed = aoti_torch_abi_version();
  return format_text("{}.{}.{}", packed >> 56U, packed >> 48U & 255U, packed >> 40U & 255U);
}

}  // namespace lockstep::libtorch

extern "C" lockstep::CheckLibTorch lockstep_check_libtorch;

void lockstep_check_libtorch(std::string& version) {
  using namespace lockstep;
  version = libtorch::running_version();
  const std::string release = format_text("{}.{}", TORCH_VERSION_MAJOR, TORCH_VERSION_MINOR);
  if (version.starts_with(release + ".")) return;
  throw Error::bad_input("this copy of Lockstep was built for LibTorch {}, but it finds {}", release, version)
      .add_line(
          format_text("Install PyTorch {}, or build Lockstep again. ONNX and .lks models need neither.", release));
}

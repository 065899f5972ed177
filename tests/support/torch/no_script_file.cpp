#include "core/error.h"
#include "tests/support/torch/script_file.h"

namespace lockstep {

void save_script(const std::string&, const std::string& path) {
  throw Error::unsupported("this build has no LibTorch to write {} with", path);
}

}  // namespace lockstep

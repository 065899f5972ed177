#include "tests/support/torch/script_file.h"

#include <torch/csrc/jit/api/module.h>

#include "core/error.h"

namespace lockstep {

void save_script(const std::string& methods, const std::string& path) {
  try {
    torch::jit::Module module("Snippet");
    module.define(methods);
    module.save(path);
  } catch (const std::exception& error) {
    throw Error::bad_input("the snippet does not compile: {}", error.what());
  }
}

}  // namespace lockstep

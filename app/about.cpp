#include "app/about.h"

#include <vector>

#include "converter/read.h"
#include "core/system/shared_library.h"
#include "core/version.h"

namespace lockstep {

std::string about_this_copy() {
  std::vector<std::string> formats = {to_string(SourceFormat::Lockstep)};
  std::vector<std::string> engines = {"native"};
  std::vector<std::string> devices = {"cpu"};
  std::string obstacle;
  if (SharedLibrary::has_module("torch")) {
    try {
      engines.push_back("libtorch " + libtorch_version());
      formats.insert(formats.end(), {to_string(SourceFormat::TorchScript), to_string(SourceFormat::Export)});
    } catch (const Error& error) {
      obstacle = format_text("no PyTorch formats: {}\n", error.what());
    }
  }
  if (SharedLibrary::has_module("onnx")) formats.push_back(to_string(SourceFormat::Onnx));
  if (SharedLibrary::has_module("onnxruntime")) engines.emplace_back("onnxruntime");
  if (SharedLibrary::has_module("cuda")) devices.emplace_back("cuda");
  return format_text("lockstep {}\nformats: {}\nengines: {}\ndevices: {}\n{}", version(), join(formats, ", "),
                     join(engines, ", "), join(devices, ", "), obstacle);
}

}  // namespace lockstep

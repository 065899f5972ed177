#include "parity/engines/remote/python_engine.h"

#include "converter/onnx/taps.h"
#include "converter/program.h"
#include "core/system/shared_library.h"
#include "parity/engines/remote/python_process.h"
#include "parity/engines/remote/remote_engine.h"

namespace lockstep {
namespace {

using remote::Json;

/// Where in the user's model each value of an ONNX file comes from, by its name.
Json places_in(const std::string& path) {
  onnx::TappedModel tapped;
  SharedLibrary::module("onnx").function<onnx::TapModel>("lockstep_tap_onnx")(path, {.intermediates = true}, tapped);
  Json places = Json::object();
  for (const onnx::Tap& tap : tapped.taps) {
    if (tap.name.empty()) continue;
    const auto& [op, module, source, instruction] = tap.origin;
    places[tap.name] = {
        {"op", op}, {"module", module}, {"source", source}, {"instruction", instruction}, {"result", tap.result}};
  }
  return places;
}

}  // namespace

std::unique_ptr<Engine> open_python_engine(const std::string& name, const EngineRequest& request,
                                           const std::vector<std::string>& built_in) {
  const std::shared_ptr<remote::Peer> process = remote::start_python({.module = "lockstep._engine_process",
                                                                      .subject = "the engine " + name,
                                                                      .need = "is not built in",
                                                                      .timeout_seconds = request.timeout_seconds});
  const bool is_onnx = request.program != nullptr && request.program->format == SourceFormat::Onnx;
  const Json places = is_onnx ? places_in(request.subject.label) : Json();
  process->request({{{"do", "find"}, {"engine", name}, {"built_in", built_in}}});
  const remote::Message reply = process->request({{{"do", "load"},
                                                   {"path", request.subject.label},
                                                   {"options", request.options},
                                                   {"threads", request.threads},
                                                   {"places", places}}});
  return open_served(process, reply.body, request.subject);
}

}  // namespace lockstep

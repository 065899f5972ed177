#include "parity/verify.h"

#include <algorithm>
#include <utility>

#include "core/files/tensor_file.h"
#include "core/shared_library.h"
#include "parity/native_engine.h"
#include "parity/recorded_engine.h"
#include "parity/verification.h"

namespace lockstep {
namespace {

using parity::native_side;
using parity::NativeEngine;
using parity::Side;

std::unique_ptr<Engine> open_engine(const SourceSide& source, Role role, int threads,
                                    const std::string& device = "cpu") {
  std::unique_ptr<Engine> engine;
  if (source.program.format == SourceFormat::Onnx) {
    if (device != "cpu")
      throw Error::bad_input("ONNX Runtime runs the reference on the CPU only, and not on {}", device);
    std::vector<std::string> names;
    for (const ModelInput& input : source.signature.inputs) names.push_back(input.name);
    SharedLibrary::module("onnxruntime")
        .function<OpenOnnxRuntime>("lockstep_open_onnxruntime")(source.program.path, names, role, threads, engine);
  } else {
    SharedLibrary::module("torch").function<OpenLibTorch>("lockstep_open_libtorch")(source.program, source.signature,
                                                                                    device, threads, engine);
  }
  return engine;
}

Side source_side(const SourceSide& source, Engine& engine) {
  return {&engine, source.program.path, source.signature.inputs, source.signature.size_conditions};
}

/// A recording's keys may be positions, so it takes a run of the other side to learn the names.
EngineResult sample_result(const Side& other, const VerifyOptions& options) {
  DrawTape tape(options.seed);
  EngineCall call{match_inputs(options.inputs.empty() ? NamedTensors() : options.inputs.front().tensors, other.inputs),
                  tape};
  if (options.gradients && other.engine->abilities().differentiates) call.gradients = {*options.gradients};
  return other.engine->start(std::nullopt)->call(call);
}

Report verify_recorded(const std::vector<GivenTensors>& recorded, Side other, NativeEngine* native,
                       const VerifyOptions& options) {
  const size_t calls = other.inputs.empty() ? std::max<size_t>(options.inputs.size(), 1) : options.inputs.size();
  if (recorded.size() != calls) {
    throw Error::bad_input(
        "each --expect needs the --inputs that it was recorded with, but there are {} of the one and {} of the other",
        recorded.size(), options.inputs.size());
  }
  const std::unique_ptr<Engine> engine = parity::make_recorded_engine(recorded, sample_result(other, options));
  Side reference{engine.get(), recorded.front().path, other.inputs};
  return parity::verify_sides(
      {.reference = std::move(reference), .other = std::move(other), .native = native, .recorded = true}, options);
}

}  // namespace

Report verify(const SourceSide& reference, const NativeSide& other, const VerifyOptions& options) {
  const std::unique_ptr<Engine> engine =
      open_engine(reference, Role::Reference, options.threads, options.reference_device);
  NativeEngine native(other.model, options.session, options.stream);
  return parity::verify_sides({.reference = source_side(reference, *engine),
                               .other = native_side(native, other.path),
                               .native = &native,
                               .own_conversion = other.path.empty(),
                               .traced = reference.program.traced},
                              options);
}

Report verify(const SourceSide& reference, const SourceSide& other, const VerifyOptions& options) {
  const std::unique_ptr<Engine> reference_engine =
      open_engine(reference, Role::Reference, options.threads, options.reference_device);
  const std::unique_ptr<Engine> other_engine = open_engine(other, Role::Other, options.threads);
  return parity::verify_sides({.reference = source_side(reference, *reference_engine),
                               .other = source_side(other, *other_engine),
                               .traced = reference.program.traced},
                              options);
}

Report verify(const std::vector<GivenTensors>& recorded, const NativeSide& other, const VerifyOptions& options) {
  NativeEngine native(other.model, options.session, options.stream);
  return verify_recorded(recorded, native_side(native, other.path), &native, options);
}

Report verify(const std::vector<GivenTensors>& recorded, const SourceSide& other, const VerifyOptions& options) {
  const std::unique_ptr<Engine> engine = open_engine(other, Role::Other, options.threads);
  return verify_recorded(recorded, source_side(other, *engine), nullptr, options);
}

}  // namespace lockstep

// ONNX Runtime as an engine. This is the one file that includes it.

#include <onnxruntime_cxx_api.h>

#include <algorithm>

#include "converter/signature.h"
#include "core/files/mapped_file.h"
#include "core/files/output_file.h"
#include "core/system/machine.h"
#include "core/system/shared_library.h"
#include "mappings/onnx/element_types.h"
#include "parity/engines/onnxruntime/tap_call.h"
#include "parity/engines/registry.h"

namespace lockstep::onnx {
namespace {

/// ONNX Runtime's tensor, without a copy.
Tensor view_of(const Ort::ConstValue& value) {
  const auto type = value.GetTensorTypeAndShapeInfo();
  return {dtype_from_code(type.GetElementType()), type.GetShape(), value.GetTensorRawData()};
}

Ort::Value ort_view_of(const Tensor& tensor) {
  const auto host = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU);
  return Ort::Value::CreateTensor(host, tensor.data(), tensor.byte_size(), tensor.dims().data(), tensor.dims().size(),
                                  static_cast<ONNXTensorElementDataType>(code_of(tensor.dtype())));
}

/// Appends the tensors in an output, depth first and named by path. An optional that holds nothing has none.
void append_output(const std::string& name, const Ort::Value& value, NamedTensors& outputs) {
  if (static_cast<const OrtValue*>(value) == nullptr || !value.HasValue()) return;
  if (value.IsTensor()) {
    outputs.push_back({name, view_of(value.GetConst()).clone()});
    return;
  }
  const Ort::AllocatorWithDefaultOptions allocator;
  for (int i = 0; i < static_cast<int>(value.GetCount()); ++i) {
    append_output(format_text("{}.{}", name, i), value.GetValue(i, allocator), outputs);
  }
}

struct TapKernel {
  TapCall* const& call;
  int64_t index = 0;

  // NOLINTNEXTLINE(readability-identifier-naming)
  void Compute(OrtKernelContext* raw_context) const {
    const Ort::KernelContext context(raw_context);
    const Tensor value = view_of(context.GetInput(0));
    const Tensor output(value.dtype(), value.dims(), context.GetOutput(0, value.dims()).GetTensorMutableRawData());
    *context.GetOutput(1, Dims{}).GetTensorMutableData<float>() = 0;
    if (!call->pass(index, value, output)) throw Ort::Exception("a tap failed", ORT_FAIL);
  }
};

// NOLINTBEGIN(readability-identifier-naming, readability-convert-member-functions-to-static): ONNX Runtime's names.
struct TapOperator : Ort::CustomOpBase<TapOperator, TapKernel> {
  /// The call that is running.
  TapCall* call = nullptr;

  void* CreateKernel(const OrtApi& /*api*/, const OrtKernelInfo* info) const {
    return new TapKernel{call, Ort::ConstKernelInfo(info).GetAttribute<int64_t>(kTapIndex)};
  }
  const char* GetName() const { return kTapOperator; }
  size_t GetInputTypeCount() const { return 2; }
  size_t GetOutputTypeCount() const { return 2; }
  ONNXTensorElementDataType GetInputType(size_t position) const {
    return position == 0 ? ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED : ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
  }
  ONNXTensorElementDataType GetOutputType(size_t position) const { return GetInputType(position); }
};
// NOLINTEND(readability-identifier-naming, readability-convert-member-functions-to-static)

struct Source {
  std::string path;
  /// The names of the tensors in a call.
  std::vector<std::string> inputs;
  /// The reference must be exact. The other side must run as it would for its users.
  Role role = Role::Reference;
  int threads = 0;
};

/// A model in a session, with the taps that it was asked for.
class LoadedModel {
 public:
  LoadedModel(Source source, TapRequest request) : source_(std::move(source)) {
    request.exact = source_.role == Role::Reference;
    TappedModel tapped;
    SharedLibrary::module("onnx").function<TapModel>("lockstep_tap_onnx")(source_.path, request, tapped);
    taps_ = std::move(tapped.taps);
    environment_.DisableTelemetryEvents();
    try {
      const Ort::SessionOptions options = session_options(request, !tapped.bytes.empty());
      session_ = tapped.bytes.empty() ? Ort::Session(environment_, source_.path.c_str(), options)
                                      : Ort::Session(environment_, tapped.bytes.data(), tapped.bytes.size(), options);
    } catch (const Ort::Exception& error) {
      throw Error::unsupported("ONNX Runtime {} cannot load {}", Ort::GetVersionString(), source_.path)
          .add_line(error.what());
    }
  }

  bool has_taps() const { return !taps_.empty(); }

  EngineResult run(const EngineCall& call) {
    TapCall tap_call(taps_, call);
    tap_operator_.call = &tap_call;
    try {
      return {.outputs = run_session(call.inputs)};
    } catch (const Ort::Exception& error) {
      tap_call.rethrow_failure();
      const bool is_lacking = error.GetOrtErrorCode() == ORT_NOT_IMPLEMENTED;
      throw Error(is_lacking ? ExitCode::Unsupported : ExitCode::BadInput,
                  is_lacking ? "ONNX Runtime cannot run the model" : "ONNX Runtime rejects the inputs")
          .add_line(error.what());
    }
  }

 private:
  Ort::SessionOptions session_options(const TapRequest& request, bool is_rewritten) {
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(source_.threads > 0 ? source_.threads : usable_cores());
    // The other side of the comparison needs the cores as soon as a call is over.
    options.AddConfigEntry("session.intra_op.allow_spinning", "0");
    // A near tie can only be found again in the run that is observed, which fuses nothing, if both round alike.
    if (request.exact || request.intermediates) options.SetGraphOptimizationLevel(ORT_DISABLE_ALL);
    if (request.intermediates) {
      options.DisableCpuMemArena();
      options.DisableMemPattern();
    }
    if (is_rewritten) {
      tap_domain_.Add(&tap_operator_);
      options.Add(tap_domain_);
      options.AddConfigEntry("session.model_external_initializers_file_folder_path", kDataRoot);
    }
    return options;
  }

  /// The value of a model's input: the tensor of that name, or a sequence of "name.0", "name.1" and so on.
  Ort::Value input_value(const std::string& name, const std::vector<Tensor>& tensors) const {
    const auto tensor_named = [&](const std::string& wanted) {
      const auto found = std::ranges::find(source_.inputs, wanted);
      return found == source_.inputs.end() ? Tensor() : tensors.at(found - source_.inputs.begin());
    };
    if (const Tensor tensor = tensor_named(name)) return ort_view_of(tensor);
    std::vector<Ort::Value> items;
    while (const Tensor item = tensor_named(format_text("{}.{}", name, items.size())))
      items.push_back(ort_view_of(item));
    return items.empty() ? Ort::Value(nullptr) : Ort::Value::CreateSequence(items);
  }

  NamedTensors run_session(const std::vector<Tensor>& tensors) {
    const std::vector<std::string> input_names = session_.GetInputNames();
    const std::vector<std::string> output_names = session_.GetOutputNames();
    std::vector<const char*> fed;
    std::vector<Ort::Value> values;
    for (const std::string& name : input_names) {
      Ort::Value value = input_value(name, tensors);
      if (static_cast<OrtValue*>(value) == nullptr) continue;
      fed.push_back(name.c_str());
      values.push_back(std::move(value));
    }
    std::vector<const char*> fetched;
    for (const std::string& name : output_names) fetched.push_back(name.c_str());
    const std::vector<Ort::Value> results =
        session_.Run(Ort::RunOptions(), fed.data(), values.data(), values.size(), fetched.data(), fetched.size());
    NamedTensors outputs;
    for (size_t i = 0; i < results.size(); ++i) append_output(output_names[i], results[i], outputs);
    return outputs;
  }

  Source source_;
  std::vector<Tap> taps_;
  /// Errors come back as exceptions, so its own log would only repeat them.
  Ort::Env environment_{ORT_LOGGING_LEVEL_FATAL, "lockstep"};
  TapOperator tap_operator_;
  Ort::CustomOpDomain tap_domain_{kTapDomain};
  Ort::Session session_{nullptr};
};

class RuntimeInstance : public Instance {
 public:
  RuntimeInstance(Source source, std::shared_ptr<LoadedModel> plain, std::unique_ptr<LoadedModel>& observed)
      : source_(std::move(source)), plain_(std::move(plain)), observed_(observed) {}

  EngineResult call(const EngineCall& call) override {
    return or_inconclusive([&] { return run(call); });
  }

 private:
  EngineResult run(const EngineCall& call) {
    if (call.gradients) throw Error::unsupported("ONNX Runtime computes no gradients");
    const TapRequest request{.intermediates = static_cast<bool>(call.observer), .seed = call.draws.seed()};
    if (request.intermediates) {
      if (!observed_) observed_ = std::make_unique<LoadedModel>(source_, request);
      return observed_->run(call);
    }
    // A random node's stream starts when the model is loaded, and runs on from call to call.
    if (plain_->has_taps() && !call.draws.replays() && !std::exchange(is_seeded_, true)) {
      plain_ = std::make_shared<LoadedModel>(source_, request);
    }
    return plain_->run(call);
  }

  Source source_;
  std::shared_ptr<LoadedModel> plain_;
  bool is_seeded_ = false;
  /// The engine's, loaded on first use.
  std::unique_ptr<LoadedModel>& observed_;
};

class RuntimeEngine : public Engine {
 public:
  RuntimeEngine(Subject subject, Source source) : Engine(std::move(subject)), source_(std::move(source)) {}

  std::string name() const override { return "ONNX Runtime " + Ort::GetVersionString(); }
  Abilities abilities() const override { return {.draws = true, .observes = true, .replaces = true}; }

  std::unique_ptr<Instance> start(std::optional<DType> widen_to) override {
    return or_inconclusive([&] {
      if (widen_to) throw Error::unsupported("ONNX Runtime cannot widen a model to {}", *widen_to);
      // An ONNX model keeps no state, so all instances can share one copy.
      if (!plain_) plain_ = std::make_shared<LoadedModel>(source_, TapRequest{});
      return std::make_unique<RuntimeInstance>(source_, plain_, observed_);
    });
  }

  std::vector<std::string> save(const std::string& folder, const Model* /*piece*/) const override {
    write_file(folder + "/model.onnx", MappedFile(source_.path).view());
    return {"model.onnx", "--engine", "onnxruntime"};
  }

 private:
  Source source_;
  std::shared_ptr<LoadedModel> plain_;
  std::unique_ptr<LoadedModel> observed_;
};

}  // namespace

extern "C" OpenEngine lockstep_open_engine;

void lockstep_open_engine(const EngineRequest& request, std::unique_ptr<Engine>& engine) {
  const SourceFormat format = request.program != nullptr ? request.program->format : SourceFormat::Lockstep;
  if (format != SourceFormat::Onnx)
    throw Error::bad_input("--engine onnxruntime needs an ONNX model, but {} is a {} model", request.subject.label,
                           format);
  if (request.device != "cpu")
    throw Error::bad_input("ONNX Runtime runs the reference on the CPU only, and not on {}", request.device);
  if (OrtGetApiBase()->GetApi(ORT_API_VERSION) == nullptr) {
    throw Error::unsupported("ONNX Runtime {} is older than the one that Lockstep was built with",
                             OrtGetApiBase()->GetVersionString());
  }
  Source source{.path = request.program->path, .role = request.role, .threads = request.threads};
  for (const ModelInput& input : request.subject.inputs) source.inputs.push_back(input.name);
  engine = std::make_unique<RuntimeEngine>(request.subject, std::move(source));
}

}  // namespace lockstep::onnx

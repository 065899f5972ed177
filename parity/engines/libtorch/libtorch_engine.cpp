#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ScalarOps.h>
#include <dlfcn.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/csrc/jit/runtime/print_handler.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <unordered_set>
#include <utility>

#include "converter/signature.h"
#include "converter/torch/libtorch.h"
#include "converter/torch/quantized.h"
#include "converter/torch/version.h"
#include "core/system/machine.h"
#include "core/system/shared_library.h"
#include "parity/engines/libtorch/program_interpreter.h"
#include "parity/engines/libtorch/state_watch.h"
#include "parity/engines/registry.h"

namespace lockstep::libtorch {
namespace {

/// A model that asks for the gradient mode is converted with it on, which is how PyTorch starts.
bool takes_gradients(const SourceBlock& block) {
  return std::ranges::any_of(block.instructions, [](const Instruction& instruction) {
    return instruction.op == "aten::grad" || instruction.op == "aten::backward" ||
           instruction.op == "aten::is_grad_enabled" || std::ranges::any_of(instruction.blocks, takes_gradients);
  });
}

/// LibTorch's settings for one call.
class CallSettings {
 public:
  CallSettings(bool gradients, bool plain_attention) : grad_mode_(gradients) {
    if (plain_attention) use_fused_attention({});
    at::globalContext().setAllowTF32CuDNN(false);
    // Standard output is for the report.
    torch::jit::setPrintHandler([](const std::string& text) { std::fputs(text.c_str(), stderr); });
  }
  CallSettings(const CallSettings&) = delete;
  CallSettings& operator=(const CallSettings&) = delete;
  ~CallSettings() {
    use_fused_attention(fused_attention_);
    at::globalContext().setAllowTF32CuDNN(allowed_tf32_);
    torch::jit::setPrintHandler(print_handler_);
  }

 private:
  struct FusedAttention {
    bool flash = false;
    bool memory_efficient = false;
    bool cudnn = false;
  };

  static void use_fused_attention(const FusedAttention& kernels) {
    at::globalContext().setSDPUseFlash(kernels.flash);
    at::globalContext().setSDPUseMemEfficient(kernels.memory_efficient);
    at::globalContext().setSDPUseCuDNN(kernels.cudnn);
  }

  c10::AutoGradMode grad_mode_;
  /// The optimising executor fuses ops, and would give other numbers from its third call on.
  torch::jit::GraphOptimizerEnabledGuard optimizer_{false};
  FusedAttention fused_attention_{at::globalContext().userEnabledFlashSDP(),
                                  at::globalContext().userEnabledMemEfficientSDP(),
                                  at::globalContext().userEnabledCuDNNSDP()};
  bool allowed_tf32_ = at::globalContext().allowTF32CuDNN();
  torch::jit::PrintHandler print_handler_ = torch::jit::getPrintHandler();
};

at::Tensor as_tensor(const c10::IValue& leaf) {
  return leaf.isTensor() ? leaf.toTensor() : c10::scalar_to_tensor(leaf.toScalar());
}

/// A scalar that is given at run time is a tensor to Lockstep, and a number to the model.
SourceValue as_declared(const SourceValue& value, const SourceType& declared) {
  const SourceType::Kind kind =
      declared.kind == SourceType::Kind::Optional ? declared.elements.front().kind : declared.kind;
  if (value.kind() != SourceValue::Kind::Stored) return value;
  const Tensor& tensor = value.stored().tensor;
  if (kind == SourceType::Kind::Bool) return tensor.integers().front() != 0;
  if (kind == SourceType::Kind::Int) return tensor.integers().front();
  return kind == SourceType::Kind::Float ? SourceValue(tensor.reals().front()) : value;
}

/// An operator whose derivative is defined in Python, as torchvision's are, has none here, and LibTorch only warns.
void require_derivatives(const std::vector<at::Tensor>& terms) {
  std::vector<const torch::autograd::Node*> pending;
  for (const at::Tensor& term : terms) pending.push_back(term.grad_fn().get());
  std::unordered_set<const torch::autograd::Node*> seen;
  while (!pending.empty()) {
    const torch::autograd::Node* node = pending.back();
    pending.pop_back();
    if (node == nullptr || !seen.insert(node).second) continue;
    if (node->name().ends_with("WarnNotImplemented"))
      throw Error::unsupported("the model has a custom operator whose library defines no derivative in C++");
    for (const torch::autograd::Edge& edge : node->next_edges()) pending.push_back(edge.function.get());
  }
}

/// The gradients of a sum by each of `leaves`, zeros where there is none.
std::vector<at::Tensor> differentiate(const std::vector<at::Tensor>& terms, const std::vector<at::Tensor>& weights,
                                      const std::vector<at::Tensor>& leaves, bool again) {
  std::vector<at::Tensor> live_terms;
  std::vector<at::Tensor> live_weights;
  for (size_t i = 0; i < terms.size(); ++i) {
    if (!terms[i].requires_grad()) continue;
    live_terms.push_back(terms[i]);
    live_weights.push_back(weights.at(i));
  }
  require_derivatives(live_terms);
  std::vector<at::Tensor> gradients(leaves.size());
  if (!live_terms.empty() && !leaves.empty())
    gradients = torch::autograd::grad(live_terms, leaves, live_weights, again, again, true);
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!gradients[i].defined() || gradients[i]._is_zerotensor())
      gradients[i] = leaves[i].detach().new_zeros(leaves[i].sizes());
    if (gradients[i].is_sparse()) gradients[i] = gradients[i].to_dense();
  }
  return gradients;
}

NamedTensors gradients_for(const GradientRequest& request, const std::vector<at::Tensor>& outputs,
                           const std::vector<Weight>& variables) {
  std::vector<at::Tensor> terms;
  std::vector<at::Tensor> weights;
  for (const at::Tensor& output : outputs) {
    if (!output.is_floating_point()) continue;
    weights.push_back(to_aten(request.cotangents.at(terms.size())).to(output.device(), output.scalar_type()));
    terms.push_back(output);
  }
  std::vector<at::Tensor> leaves;
  for (const Weight& variable : variables) leaves.push_back(variable.tensor);

  NamedTensors named;
  for (int order = 1; order <= request.options.order; ++order) {
    terms = differentiate(terms, weights, leaves, order < request.options.order);
    weights.clear();
    for (size_t i = 0; i < terms.size(); ++i) {
      named.push_back({(order == 1 ? "grad." : "grad2.") + variables[i].name, copy_out(terms[i])});
      weights.push_back(terms[i].detach().mul(2));
    }
  }
  return named;
}

class LibTorchInstance : public Instance {
 public:
  LibTorchInstance(const Program& program, const Signature& signature, std::optional<DType> widen_to,
                   c10::Device device)
      : program_(program), signature_(signature), widen_to_(widen_to), device_(device) {}

  EngineResult call(const EngineCall& call) override {
    return or_inconclusive([&] { return set_up_and_run(call); });
  }

  Tensor state(const std::string& name) const override {
    return copy_out(interpreter_ ? interpreter_->attribute(name) : attribute_at(module_.value()._ivalue(), name));
  }

 private:
  EngineResult set_up_and_run(const EngineCall& call) {
    try {
      if (!module_ && !interpreter_) load(static_cast<bool>(call.observer));
      if (!watch_) watch_.emplace(roots());
      const bool differentiates_itself = takes_gradients(program_.main);
      const bool second_order = call.gradients && (call.gradients->options.order > 1 || differentiates_itself);
      // Fused attention has no second derivative, and on a GPU it hides its draws. It also spreads NaN otherwise than
      // the plain kind, so the float64 run shows what else is sound.
      const CallSettings settings(call.gradients || differentiates_itself,
                                  second_order || !device_.is_cpu() || widen_to_ == DType::F64);
      return run(call);
    } catch (const Error&) {
      throw;
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      throw Error::bad_input("{}", cause_of(error));
    }
  }

  /// What holds the model's attributes.
  std::vector<NamedValue> roots() const {
    const c10::IValue self = interpreter_ ? interpreter_->self() : c10::IValue(module_.value()._ivalue());
    if (self.isObject()) return {{"", self}};
    std::vector<NamedValue> tensors;
    for (const Weight& weight : weights_) tensors.push_back({weight.name, weight.tensor});
    return tensors;
  }

  std::vector<Tensor> written_inputs(const EngineCall& call) const {
    std::vector<Tensor> written;
    for (const auto& [name, tensor, trained] : given_) {
      const auto position = static_cast<size_t>(std::ranges::find(signature_.inputs, name, &ModelInput::name) -
                                                signature_.inputs.begin());
      if (position == call.inputs.size()) continue;
      const Tensor after = from_aten(tensor.detach());
      const Tensor before = call.inputs[position].to(after.dtype());
      if (std::equal(before.data(), before.data() + before.byte_size(), after.data())) continue;
      written.resize(call.inputs.size());
      written[position] = after.clone();
    }
    return written;
  }

  void load(bool observed) {
    // A graph's own tensors and devices would stay behind if its module were moved.
    if (observed || widen_to_ || !device_.is_cpu() || program_.format != SourceFormat::TorchScript) {
      weights_ = interpreter_.emplace(program_, widen_to_, device_).weights();
      return;
    }
    module_ = load_module(program_.path);
    for (const auto& parameter : module_->named_parameters()) {
      const auto is_tied = [&](const Weight& weight) { return weight.tensor.is_same(parameter.value); };
      if (parameter.value.defined() && std::ranges::none_of(weights_, is_tied))
        weights_.push_back({parameter.name, parameter.value, parameter.value.requires_grad()});
    }
  }

  /// Adds to `variables` the inputs to differentiate by.
  IValues make_arguments(const EngineCall& call, std::vector<Weight>& variables) {
    const bool by_inputs = call.gradients && call.gradients->options.wrt != WithRespectTo::Parameters;
    const SourceValues values = signature_.arguments(
        [&](size_t input) { return SourceValue(StoredTensor{call.inputs.at(input), signature_.inputs[input].name}); });
    IValues arguments;
    for (size_t i = 0; i < values.size(); ++i) {
      const SourceValue value = as_declared(values[i], program_.variables[program_.main.parameters[i]].type);
      // The method's first parameter is its module.
      arguments.push_back(to_ivalue(
          value, module_ ? module_->get_method(program_.method).function().getSchema().arguments().at(i + 1).type()
                         : nullptr));
      prepare_inputs(value, arguments.back(), by_inputs, variables);
    }
    return arguments;
  }

  void prepare_inputs(const SourceValue& value, const c10::IValue& argument, bool differentiable,
                      std::vector<Weight>& variables) {
    if (value.kind() == SourceValue::Kind::Dict) {
      for (const auto& [key, item] : value.entries())
        prepare_inputs(item, argument.toGenericDict().at(to_ivalue(key)), differentiable, variables);
    } else if (value.is_sequence()) {
      const c10::ArrayRef<c10::IValue> items =
          argument.isList() ? argument.toListRef() : argument.toTupleRef().elements().asArrayRef();
      for (size_t i = 0; i < items.size(); ++i) prepare_inputs(value.items()[i], items[i], differentiable, variables);
    } else if (argument.isObject()) {
      for (const auto& [name, item] : value.object().attributes)
        prepare_inputs(item, argument.toObjectRef().getAttr(name), differentiable, variables);
    } else if (argument.isTensor()) {
      const at::Tensor& tensor = argument.toTensor();
      if (interpreter_) interpreter_->operators().adopt(tensor);
      if (value.kind() != SourceValue::Kind::Stored) return;
      // An alias keeps its sizes where the model changes the tensor's own.
      given_.push_back({value.stored().name, tensor.variable_data()});
      if (!differentiable || !tensor.is_floating_point()) return;
      // The model gets a copy of the leaf, since it may write to its input.
      variables.push_back({value.stored().name, tensor.clone().requires_grad_()});
      tensor.copy_(variables.back().tensor);
    }
  }

  EngineResult run(const EngineCall& call) {
    const std::optional<int64_t> from = call.gradients ? call.gradients->from : std::nullopt;
    if (interpreter_) interpreter_->operators().begin_call(call.observer ? &call.observer : nullptr, from);
    std::vector<Weight> variables;
    given_.clear();
    IValues arguments = make_arguments(call, variables);
    for (const Weight& weight : weights_) {
      if (!call.gradients || call.gradients->options.wrt == WithRespectTo::Inputs || !weight.trained ||
          !weight.tensor.is_floating_point())
        continue;
      variables.push_back({weight.name, weight.tensor.requires_grad_()});
    }

    DrawScope draws(call.draws, device_);
    const IValues results = interpreter_ ? interpreter_->run(std::move(arguments), draws)
                                         : IValues{module_->get_method(program_.method)(std::move(arguments))};
    SourceValues described;
    IValues leaves;
    for (const c10::IValue& value : results) {
      described.push_back(from_ivalue(value));
      collect_leaves(value, leaves);
    }
    std::erase_if(leaves, [](const c10::IValue& leaf) { return leaf.isTensor() && !leaf.toTensor().defined(); });
    const std::vector<NamedSourceValue> names = flatten_outputs(program_, described);
    if (names.size() != leaves.size()) throw Error::unsupported("the reference cannot read the model's outputs");

    EngineResult result{.decisions = interpreter_ ? interpreter_->decisions() : 0};
    std::vector<at::Tensor> outputs;
    for (size_t i = 0; i < leaves.size(); ++i) {
      outputs.push_back(as_tensor(leaves[i]));
      result.outputs.push_back({names[i].name, copy_out(outputs.back())});
    }
    result.written = written_inputs(call);
    watch_.value().report(roots(), result);
    if (from && !interpreter_.value().operators().square().defined())
      throw Error::unsupported("the run took another way this time");
    if (from) outputs = {interpreter_->operators().square()};
    if (call.gradients) result.gradients = gradients_for(*call.gradients, outputs, variables);
    return result;
  }

  const Program& program_;
  const Signature& signature_;
  std::optional<DType> widen_to_;
  c10::Device device_;
  /// One of the two runs the model.
  std::optional<torch::jit::Module> module_;
  std::optional<ProgramInterpreter> interpreter_;
  std::vector<Weight> weights_;
  /// The inputs of the call that is running.
  std::vector<Weight> given_;
  std::optional<StateWatch> watch_;
};

class LibTorchEngine : public Engine {
 public:
  LibTorchEngine(const EngineRequest& request, c10::Device device)
      : Engine(request.subject), program_(*request.program), signature_(*request.signature), device_(device) {}

  std::string name() const override { return format_text("LibTorch {} on {}", running_version(), device_.str()); }
  Abilities abilities() const override {
    return {.draws = true,
            .widens = !is_quantized(program_.main),
            .observes = true,
            .replaces = true,
            .differentiates = true};
  }
  std::unique_ptr<Instance> start(std::optional<DType> widen_to) override {
    return std::make_unique<LibTorchInstance>(program_, signature_, widen_to, device_);
  }

 private:
  const Program& program_;
  const Signature& signature_;
  c10::Device device_;
};

/// LibTorch's CUDA half lies beside its CPU half where it has one. It takes seconds to load, so nothing links it.
void load_cuda_half() {
  Dl_info cpu_half{};
  if (dladdr(reinterpret_cast<void*>(&at::get_num_threads), &cpu_half) == 0) return;
  const std::string file = cpu_half.dli_fname;
  const std::string cuda_half = file.substr(0, file.rfind('/') + 1) + "libtorch_cuda.so";
  if (access(cuda_half.c_str(), F_OK) == 0) SharedLibrary::open(cuda_half);
}

c10::Device find_device(const std::string& name) {
  if (name == "cpu") return c10::kCPU;
  load_cuda_half();
  const int gpus = at::hasCUDA() ? at::detail::getCUDAHooks().deviceCount() : 0;
  for (int index = 0; index < gpus; ++index) {
    if (name == "cuda" || name == format_text("cuda:{}", index))
      return {c10::kCUDA, static_cast<c10::DeviceIndex>(index)};
  }
  throw Error::bad_input("LibTorch has no device {} to run the reference on: it has the CPU and {}", name,
                         count_of(gpus, "CUDA device"));
}

}  // namespace

extern "C" OpenEngine lockstep_open_engine;

void lockstep_open_engine(const EngineRequest& request, std::unique_ptr<Engine>& engine) {
  if (request.program == nullptr || request.program->format == SourceFormat::Onnx)
    throw Error::bad_input("LibTorch runs TorchScript and torch.export files, and {} is neither",
                           request.subject.label);
  at::set_num_threads(request.threads > 0 ? request.threads : std::min(at::get_num_threads(), usable_cores()));
  engine = std::make_unique<LibTorchEngine>(request, find_device(request.device));
}

}  // namespace lockstep::libtorch

#include "parity/engines/libtorch/draw_scope.h"

#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/view_as_real.h>
#include <torch/library.h>

#include <algorithm>
#include <array>
#include <functional>
#include <numbers>
#include <string_view>

#include "converter/torch/libtorch.h"
#include "parity/engines/libtorch/overwrite.h"

namespace lockstep::libtorch {
namespace {

/// The one key that PyTorch leaves free for a mode. It lies above autograd, and stays set inside composite operators.
constexpr c10::DispatchKey kInterceptKey = c10::DispatchKey::TESTING_ONLY_GenericMode;

/// A kernel has no other way to find its caller's scope.
thread_local DrawScope* current_scope = nullptr;

enum class DrawKind : uint8_t {
  Plain,     ///< The result is the draw.
  Integers,  ///< The same, but its upper bound is excluded.
  Shifted,   ///< The result is a normal draw, scaled and shifted by tensors.
  Leak,      ///< The argument `noise` is the draw, and the result is `self` times that.
  Mask,      ///< A GPU's fused dropout, whose second result is the draw.
};

struct RandomOperator {
  const char* name;
  const char* distribution;
  /// The arguments that are its parameters where they are numbers, and its operands where they are tensors.
  std::array<std::string_view, 2> arguments;
  DrawKind form = DrawKind::Plain;
};

constexpr auto kRandomOperators = std::to_array<RandomOperator>({
    {"uniform_", "uniform", {"from", "to"}},
    {"normal_", "normal", {"mean", "std"}},
    {"normal.Tensor_float", "normal", {}, DrawKind::Shifted},
    {"normal.Tensor_float_out", "normal", {}, DrawKind::Shifted},
    {"normal.float_Tensor", "normal", {}, DrawKind::Shifted},
    {"normal.float_Tensor_out", "normal", {}, DrawKind::Shifted},
    {"normal.Tensor_Tensor", "normal", {}, DrawKind::Shifted},
    {"normal.Tensor_Tensor_out", "normal", {}, DrawKind::Shifted},
    {"log_normal_", "log_normal", {"mean", "std"}},
    {"random_", "integer", {}},
    {"random_.to", "integer", {"to"}, DrawKind::Integers},
    {"random_.from", "integer", {"from", "to"}, DrawKind::Integers},
    {"randperm.generator_out", "permutation", {}},
    {"exponential_", "exponential", {"lambd"}},
    {"cauchy_", "cauchy", {"median", "sigma"}},
    {"geometric_", "geometric", {"p"}},
    {"bernoulli_.float", "bernoulli", {"p"}},
    {"bernoulli_.Tensor", "bernoulli", {"p"}},
    {"bernoulli.out", "bernoulli", {"self"}},
    {"native_dropout", "bernoulli", {"p"}, DrawKind::Mask},
    {"poisson", "poisson", {"self"}},
    {"_standard_gamma", "gamma", {"self"}},
    {"_sample_dirichlet", "dirichlet", {"self"}},
    {"binomial", "binomial", {"count", "prob"}},
    {"multinomial", "categorical", {"self"}},
    {"multinomial.out", "categorical", {"self"}},
    {"rrelu_with_noise", "leak", {"lower", "upper"}, DrawKind::Leak},
    {"rrelu_with_noise_", "leak", {"lower", "upper"}, DrawKind::Leak},
});

/// One call of a random operator. The real kernel always runs, so that it checks its arguments and joins the autograd
/// graph; a replay then overwrites what it drew.
class RandomCall {
 public:
  RandomCall(DrawScope& scope, const c10::OperatorHandle& handle, c10::DispatchKeySet keys, torch::jit::Stack& stack)
      : scope_(scope), handle_(handle), keys_(keys), stack_(stack) {
    const c10::FunctionSchema& schema = handle.schema();
    const std::string name = schema.name().substr(schema.name().rfind(':') + 1) +
                             (schema.overload_name().empty() ? "" : "." + schema.overload_name());
    op_ = std::ranges::find_if(kRandomOperators, [&](const RandomOperator& op) { return op.name == name; });
    const auto first = stack.end() - std::ssize(schema.arguments());
    generator_ =
        scope.generator(std::find_if(first, stack.end(), std::mem_fn(&c10::IValue::isTensor))->toTensor().device());
    if (const std::optional<int> index = schema.argumentIndexWithName("generator")) first[*index] = generator_;
    arguments_.assign(first, stack.end());
  }

  void run() {
    Draw draw = describe();
    if (op_->form == DrawKind::Shifted) {
      run_shifted();
    } else if (op_->form == DrawKind::Leak) {
      run_leak(std::move(draw));
    } else if (op_->form == DrawKind::Mask) {
      run_masked(std::move(draw));
    } else {
      const int64_t before = scope_.count();
      const at::Tensor result = run_kernel();
      if (scope_.count() != before) return;
      if (result.is_complex() && draw.distribution == "normal") draw.parameters.at(1) /= std::numbers::sqrt2;
      settle(std::move(draw), result.is_complex() ? at::view_as_real(result.detach()) : result);
    }
  }

 private:
  const c10::IValue& argument(std::string_view name) const {
    return arguments_[handle_.schema().argumentIndexWithName(name).value()];
  }

  Draw describe() const {
    Draw draw{.site = scope_.site(), .distribution = op_->distribution};
    for (const std::string_view name : op_->arguments) {
      if (name.empty()) continue;
      const c10::IValue& value = argument(name);
      if (value.isTensor()) draw.operands.push_back(from_aten(value.toTensor().detach()).clone());
      if (value.isScalar()) draw.parameters.push_back(value.toScalar().toDouble());
    }
    if (op_->form == DrawKind::Integers && !argument("to").isNone()) {
      if (draw.parameters.size() == 1) draw.parameters.insert(draw.parameters.begin(), 0);
      draw.parameters.back() -= 1;
    }
    return draw;
  }

  at::Tensor run_kernel() {
    handle_.redispatchBoxed(keys_ & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kInterceptKey), &stack_);
    return stack_.back().toTensor();
  }

  void settle(Draw draw, const at::Tensor& drawn) {
    scope_.count_draw();
    draw.values = from_aten(drawn.detach()).clone();
    if (!scope_.tape().replays()) {
      scope_.tape().record(std::move(draw));
    } else if (const Tensor recorded = scope_.tape().replay(draw)) {
      overwrite(drawn, to_aten(recorded));
    }
  }

  /// The kernel hides its draw, so the same one is made again from the same state.
  void run_shifted() {
    const at::Tensor state = generator_.get_state();
    const c10::IValue& mean = argument("mean");
    const c10::IValue& deviation = argument("std");
    const at::Tensor result = run_kernel();
    generator_.set_state(state);
    at::Tensor drawn = result.detach().new_empty(result.sizes());
    drawn.normal_(0, deviation.isTensor() ? 1 : deviation.toDouble(), generator_);
    if (!scope_.tape().replays()) return;
    if (deviation.isTensor()) drawn = drawn.mul(deviation.toTensor().detach());
    overwrite(result, mean.isTensor() ? drawn.add(mean.toTensor().detach()) : drawn.add(mean.toDouble()));
  }

  void run_leak(Draw draw) {
    const at::Tensor input = argument("self").toTensor().detach().clone();
    const at::Tensor result = run_kernel();
    if (!argument("training").toBool()) return;
    const at::Tensor& noise = argument("noise").toTensor();
    settle(std::move(draw), noise);
    if (scope_.tape().replays()) overwrite(result, input.mul(noise.detach()));
  }

  void run_masked(Draw draw) {
    const int64_t before = scope_.count();
    const at::Tensor mask = run_kernel();
    if (scope_.count() != before || !argument("train").toOptional<bool>().value_or(true)) return;
    const double kept = draw.parameters.front() = 1 - draw.parameters.front();
    settle(std::move(draw), mask);
    if (!scope_.tape().replays() || kept == 0) return;
    overwrite(stack_[stack_.size() - 2].toTensor(), argument("input").toTensor().detach().mul(mask).mul(1 / kept));
  }

  DrawScope& scope_;
  const c10::OperatorHandle& handle_;
  c10::DispatchKeySet keys_;
  torch::jit::Stack& stack_;
  const RandomOperator* op_ = nullptr;
  at::Generator generator_;
  std::vector<c10::IValue> arguments_;
};

void intercept(const c10::OperatorHandle& handle, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  if (current_scope != nullptr) {
    RandomCall(*current_scope, handle, keys, *stack).run();
  } else {
    // A forked task inherits the key, but not the scope.
    handle.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kInterceptKey), stack);
  }
}

at::Generator seeded_generator(c10::Device device, uint64_t seed) {
  at::Generator generator = at::globalContext().defaultGenerator(device).clone();
  generator.set_current_seed(seed);
  return generator;
}

/// The registrations last as long as this does.
struct Interception {
  torch::Library everything{torch::Library::IMPL, "_", kInterceptKey, __FILE__, __LINE__};
  torch::Library aten{torch::Library::IMPL, "aten", kInterceptKey, __FILE__, __LINE__};

  Interception() {
    everything.fallback(torch::CppFunction::makeFallthrough());
    for (const RandomOperator& op : kRandomOperators)
      aten.impl(op.name, torch::CppFunction::makeFromBoxedFunction<intercept>());
  }
};

}  // namespace

DrawScope::DrawScope(DrawTape& tape, c10::Device device)
    : tape_(tape),
      host_generator_(seeded_generator(c10::kCPU, tape.seed())),
      device_generator_(seeded_generator(device, tape.seed())),
      outer_(current_scope),
      intercept_(kInterceptKey) {
  static const Interception kInterception;
  current_scope = this;
}

DrawScope::~DrawScope() { current_scope = outer_; }

}  // namespace lockstep::libtorch

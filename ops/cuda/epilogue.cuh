#pragma once

#include "ops/cuda/elements.cuh"
#include "ops/cuda/epilogue.h"
#include "ops/cuda/fast_math.cuh"

namespace lockstep::cuda {

/// An `Epilogue` on one element, but for the loading of the residual.
template <typename T>
class ElementEpilogue {
 public:
  ElementEpilogue() = default;
  explicit ElementEpilogue(const Epilogue& epilogue)
      : scale_(epilogue.scale),
        bias_(epilogue.bias),
        kind_(epilogue.activation.kind),
        alpha_(static_cast<T>(epilogue.activation.alpha)),
        beta_(static_cast<T>(epilogue.activation.beta)) {}

  __device__ T operator()(T value, T residual, int64_t channel) const {
    value = fma(value, scale_ ? scale_[channel] : 1, bias_ ? bias_[channel] : 0) + residual;
    if (kind_ == Kind::None) return value;
    return kind_ == Kind::Relu ? ops::formulas::Relu::apply(value) : activate(value, kind_, alpha_, beta_);
  }

 private:
  using Kind = ops::Activation::Kind;

  /// Inlined into every kernel, it would double their time to compile.
  __device__ __noinline__ static T activate(T x, Kind kind, T alpha, T beta) {
    namespace formulas = ops::formulas;
    switch (kind) {
      case Kind::Clamp: return formulas::Clamp::apply(x, alpha, beta);
      case Kind::LeakyRelu: return x > 0 ? x : x * alpha;
      case Kind::Sigmoid: return formulas::Sigmoid::apply(x);
      case Kind::Tanh: return formulas::Tanh::apply(x);
      case Kind::Silu: return formulas::Silu::apply(x);
      case Kind::Hardsigmoid: return formulas::Hardsigmoid::apply(x);
      case Kind::Hardswish: return formulas::Hardswish::apply(x);
      case Kind::Gelu: return formulas::Gelu::apply(x);
      case Kind::GeluTanh: return formulas::GeluTanh::apply(x);
      case Kind::Relu: return formulas::Relu::apply(x);
      case Kind::None: break;
    }
    return x;
  }

  Elements<T> scale_;
  Elements<T> bias_;
  Kind kind_ = Kind::None;
  T alpha_ = 0;
  T beta_ = 0;
};

/// An activation on several values that are then rounded to 16 bits.
class HalfActivation {
 public:
  explicit HalfActivation(const ops::Activation& given)
      : kind_(given.kind), alpha_(static_cast<float>(given.alpha)), beta_(static_cast<float>(given.beta)) {}

  template <int Count>
  __device__ void operator()(float (&values)[Count]) const {
    namespace formulas = ops::formulas;
    const auto map = [&](auto function) {
#pragma unroll
      for (float& value : values) value = function(value);
    };
    const auto apply = [&]<typename Formula>(Formula) { map([](float x) { return ForHalf<Formula>::apply(x); }); };
    switch (kind_) {
      case Kind::None: return;
      case Kind::Relu: return apply(formulas::Relu{});
      case Kind::Clamp: return map([&](float x) { return formulas::Clamp::apply(x, alpha_, beta_); });
      case Kind::LeakyRelu: return map([&](float x) { return x > 0 ? x : x * alpha_; });
      case Kind::Sigmoid: return apply(formulas::Sigmoid{});
      case Kind::Tanh: return apply(formulas::Tanh{});
      case Kind::Silu: return apply(formulas::Silu{});
      case Kind::Hardsigmoid: return apply(formulas::Hardsigmoid{});
      case Kind::Hardswish: return apply(formulas::Hardswish{});
      case Kind::Gelu: return apply(formulas::Gelu{});
      case Kind::GeluTanh: return apply(formulas::GeluTanh{});
    }
  }

  /// The same through a call, for a kernel that is compiled many times.
  template <int Count>
  __device__ Pack<float, Count> out_of_line(const Pack<float, Count>& values) const {
    return kind_ == Kind::None ? values : call(*this, values);
  }

 private:
  using Kind = ops::Activation::Kind;

  template <int Count>
  __device__ __noinline__ static Pack<float, Count> call(HalfActivation activation, Pack<float, Count> values) {
    activation(values.items);
    return values;
  }

  Kind kind_;
  float alpha_;
  float beta_;
};

}  // namespace lockstep::cuda

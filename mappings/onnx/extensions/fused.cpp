// Activations, products and convolutions with their neighbours fused in.

#include "mappings/onnx/activations.h"
#include "mappings/onnx/extensions/signature.h"
#include "mappings/onnx/products.h"
#include "ops/elementwise/ops.h"
#include "ops/product/ops.h"

namespace lockstep::onnx {
namespace {

Value biased(Call& call) { return plus(input(call), input(call, 1)); }

Value quick_gelu(Call& call) {
  const Value x = input(call);
  return ops::to_dtype(swish(widened(x), call.real("alpha")), x.dtype());
}

/// The node's `activation`, which is a standard operator. `parameters` are its attributes in order.
Value activated(Call& call, Value x, const std::vector<double>& parameters) {
  const std::string name = call.optional_text("activation").value_or("");
  const auto parameter = [&](size_t position) {
    if (position < parameters.size()) return parameters[position];
    throw Error::bad_input("the activation {} needs more parameters than {}", name, parameters);
  };
  if (name.empty()) return x;
  if (name == "Relu") return ops::relu(x);
  if (name == "Tanh") return ops::tanh(x);
  if (name == "Sigmoid") return ops::sigmoid(x);
  if (name == "Softplus") return softplus(x);
  if (name == "Softsign") return softsign(x);
  if (name == "LeakyRelu") return leaky_relu(x, parameter(0));
  if (name == "ThresholdedRelu") return thresholded_relu(x, parameter(0));
  if (name == "Elu") return elu(x, parameter(0));
  if (name == "Selu") return elu(x, parameter(0)) * parameter(1);
  if (name == "HardSigmoid") return hard_sigmoid(x, parameter(0), parameter(1));
  if (name == "Clip") return ops::clamp(x, parameter(0), parameter(1));
  throw Error::unsupported("its activation {} is not supported", name);
}

Value fused_conv(Call& call) {
  const Value y = plus(call.forward_to("onnx::Conv").value(), call.optional_tensor("Z"));
  return activated(call, y, call.reals("activation_params"));
}

Value fused_gemm(Call& call) {
  std::vector<double> parameters;
  for (const char* name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (call.has(name)) parameters.push_back(call.real(name));
  }
  return activated(call, call.forward_to("onnx::Gemm").value(), parameters);
}

Value fused_matmul(Call& call) {
  const auto operand = [&](const std::string& name) {
    Value x = call.tensor(name);
    if (call.flag("transBatch" + name)) x = ops::move_axis(x, 0, -2);
    return call.flag("trans" + name) && x.rank() > 1 ? ops::transposed(x) : x;
  };
  const Value a = operand("A");
  const Value b = operand("B");
  return scaled(numpy_product(a, b, [](Value left, Value right) { return ops::matmul(left, right); }),
                call.real("alpha"));
}

void add_fused(MappingTable& table) {
  table.declare(Trait::Tail, {"com.microsoft::Gelu", "com.microsoft::BiasGelu", "com.microsoft::FastGelu",
                              "com.microsoft::QuickGelu"});

  table.add("com.microsoft::Gelu", with_signature({{"X"}}, same_as("onnx::Gelu")));
  table.add("com.microsoft::BiasGelu",
            with_signature({{"A", "B"}}, [](Call& call) { return ops::gelu(biased(call)); }));
  table.add("com.microsoft::FastGelu",
            with_signature({{"X", "bias?"}}, [](Call& call) { return ops::gelu_tanh(biased(call)); }));
  table.add("com.microsoft::QuickGelu", with_signature({{"X"}, {{"alpha", 1.702F}}}, quick_gelu));
  table.add("com.microsoft::FusedConv", with_signature({{"X", "W", "B?", "Z?"}, {{"group", 1}}}, fused_conv));
  table.add(
      "com.microsoft::FusedGemm",
      with_signature({{"A", "B", "C?"}, {{"alpha", 1.0}, {"beta", 1.0}, {"transA", 0}, {"transB", 0}}}, fused_gemm));
  table.add({"com.microsoft::FusedMatMul", "com.microsoft::TransposeMatMul"},
            with_signature(
                {{"A", "B"}, {{"alpha", 1.0}, {"transA", 0}, {"transB", 0}, {"transBatchA", 0}, {"transBatchB", 0}}},
                fused_matmul));
}

const MappingGroup kFused(add_fused);

}  // namespace
}  // namespace lockstep::onnx

// A softmax in hand-written C++ as the other side. Its file holds one number, the temperature:
//
//   lockstep verify softmax.onnx temperature.txt --plugin libsoftmax_port.so --engine softmax

#include <algorithm>
#include <cmath>
#include <fstream>
#include <span>

#include "mappings/plugin.h"
#include "parity/engines/registry.h"

namespace {

using lockstep::DType;
using lockstep::Error;
using lockstep::Tensor;

class Softmax : public lockstep::Instance {
 public:
  explicit Softmax(float temperature) : temperature_(temperature) {}

  lockstep::EngineResult call(const lockstep::EngineCall& call) override {
    const Tensor y = call.inputs.at(0).clone();
    if (y.dtype() != DType::F32 || y.rank() != 2) throw Error::bad_input("softmax takes a matrix of f32, not {}", y);
    for (int64_t start = 0; start < y.count(); start += y.dim(1)) {
      const std::span row(y.data<float>() + start, y.dim(1));
      const float largest = std::ranges::max(row);
      float sum = 0;
      for (float& value : row) sum += value = std::exp((value - largest) / temperature_);
      for (float& value : row) value /= sum;
    }
    return {.outputs = {{"y", y}}};
  }

 private:
  float temperature_;
};

class SoftmaxEngine : public lockstep::Engine {
 public:
  explicit SoftmaxEngine(const lockstep::EngineRequest& request) : Engine(request.subject) {
    if (!(std::ifstream(subject().label) >> temperature_))
      throw Error::bad_input("{} holds no number", subject().label);
  }

  std::string name() const override { return "a softmax in C++"; }
  Abilities abilities() const override { return {}; }
  std::unique_ptr<lockstep::Instance> start(std::optional<DType> /*widen_to*/) override {
    return std::make_unique<Softmax>(temperature_);
  }

 private:
  float temperature_ = 1;
};

void install(lockstep::PluginHost& host) {
  host.add_engine("softmax", [](const auto& request) { return std::make_unique<SoftmaxEngine>(request); });
}

}  // namespace

lockstep::Plugin lockstep_plugin() { return {.name = "softmax_port", .install = install}; }

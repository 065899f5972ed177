#include "tests/support/against_torch.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <random>

#include "core/sizes/bindings.h"
#include "parity/engines/native/native_engine.h"
#include "parity/engines/registry.h"
#include "runtime/execution/devices.h"
#include "runtime/storage/lks_file.h"

namespace lockstep {
namespace {

enum class Sizes : uint8_t { Example, One, Odd };

Bindings bindings_for(const std::vector<ModelInput>& inputs, Sizes sizes) {
  Bindings bindings;
  for (const ModelInput& input : inputs) {
    for (const Expr& size : input.type.shape) {
      const std::string* symbol = size.symbol_name();
      if (symbol == nullptr || bindings.find(*symbol) != nullptr) continue;
      const int64_t example = size.example().value().integer();
      const int64_t odd = (example | 1) + 2 * (1 + std::ssize(bindings.values()));
      bindings.set(*symbol, std::array{example, int64_t{1}, odd}[static_cast<size_t>(sizes)]);
    }
  }
  return bindings;
}

/// The real and imaginary parts of a complex tensor count as elements.
Tensor as_reals(const Tensor& tensor) {
  if (!is_complex(tensor.dtype())) return tensor;
  return {real_dtype(tensor.dtype()), {2 * tensor.count()}, tensor.data(), tensor.owner()};
}

/// Floats are standard normal and integers 0 or 1, unless the input has a range.
Tensor generate(const ModelInput& input, const Dims& dims, std::mt19937_64& random) {
  const bool is_whole = !is_floating(real_dtype(input.type.dtype));
  const ValueRange range = input.range.value_or(ValueRange{0, 2});
  std::normal_distribution<double> normal;
  std::uniform_real_distribution<double> uniform(range.low, range.high);
  const Tensor tensor(input.type.dtype, dims);
  const Tensor parts = as_reals(tensor);
  std::vector<double> values(parts.count());
  for (double& value : values)
    value = is_whole ? std::floor(uniform(random)) : input.range ? uniform(random) : normal(random);
  convert_elements(DType::F64, values.data(), parts.dtype(), parts.data(), parts.count());
  return tensor;
}

double tolerance_of(DType dtype) {
  switch (dtype) {
    case DType::F64: return 1e-9;
    case DType::F32: return 2e-5;
    case DType::F16: return 4e-3;
    default: return 3e-2;
  }
}

testing::AssertionResult is_same(const Tensor& got, const Tensor& want) {
  if (got.dtype() != want.dtype() || got.dims() != want.dims())
    return testing::AssertionFailure() << "it is " << to_string(got) << ", not " << to_string(want);
  if (!is_floating(real_dtype(got.dtype()))) {
    if (got.integers() == want.integers()) return testing::AssertionSuccess();
    return testing::AssertionFailure() << to_string(got.integers()) << " is not " << to_string(want.integers());
  }
  const std::vector<double> ours = as_reals(got).reals();
  const std::vector<double> theirs = as_reals(want).reals();
  for (size_t i = 0; i < ours.size(); ++i) {
    const double allowed = tolerance_of(real_dtype(got.dtype())) * (1 + std::abs(theirs[i]));
    const bool is_close = std::isfinite(theirs[i]) && std::abs(ours[i] - theirs[i]) <= allowed;
    if (is_close || ours[i] == theirs[i] || (std::isnan(ours[i]) && std::isnan(theirs[i]))) continue;
    return testing::AssertionFailure() << "element " << i << " is " << ours[i] << ", not " << theirs[i];
  }
  return testing::AssertionSuccess();
}

void expect_same(const Model& model, const std::vector<Tensor>& inputs, const RunResult& got,
                 const EngineResult& want) {
  ASSERT_EQ(got.outputs.size(), want.outputs.size());
  for (size_t i = 0; i < got.outputs.size(); ++i)
    EXPECT_TRUE(is_same(got.outputs[i], want.outputs[i].tensor)) << "in the output " << model.outputs[i];
  std::vector<Tensor> after = inputs;
  for (size_t i = 0; i < got.written.size(); ++i) after[model.written[i]] = got.written[i];
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_written = !want.written.empty() && want.written[i];
    EXPECT_TRUE(is_same(after[i], is_written ? want.written[i] : inputs[i])) << "in the input " << model.inputs[i].name;
  }
}

bool is_broken_guard(const Error& error) { return std::string_view(error.what()).find("guard") != std::string::npos; }

}  // namespace

void expect_same_as_torch(const Program& program, const Signature& signature, const Model& model) {
  const std::unique_ptr<Engine> torch =
      open_engine("libtorch", {.program = &program, .signature = &signature, .role = Role::Reference, .threads = 1});
  const std::unique_ptr<Instance> reference = torch->start(std::nullopt);
  const Session session(as_stored(model), {.device = open_device("cpu", {.threads = 1})});
  std::mt19937_64 random(1);
  int calls_at_example = 0;
  // The example comes up several times, for the sake of branches on data.
  for (const Sizes sizes : {Sizes::Example, Sizes::One, Sizes::Odd, Sizes::Example, Sizes::Example}) {
    const Bindings bindings = bindings_for(model.inputs, sizes);
    if (sizes != Sizes::Example && bindings.values().empty()) continue;
    std::vector<Tensor> inputs;
    for (const ModelInput& input : model.inputs)
      inputs.push_back(generate(input, to_dims(bindings.substitute(input.type.shape)), random));
    SCOPED_TRACE("at " + to_string(inputs));

    DrawTape recorded(random());
    EngineResult want;
    try {
      want = reference->call({inputs, recorded});
    } catch (const Error& error) {
      if (error.code() != ExitCode::BadInput) throw;
      continue;
    }
    DrawTape replayed(recorded.seed(), recorded.draws());
    parity::TapeDraws draws(replayed, RandomStream::Mt19937);
    try {
      expect_same(model, inputs, session.run(inputs, {}, {.draws = &draws}), want);
      for (const DrawConflict& conflict : replayed.conflicts()) ADD_FAILURE() << conflict.reason;
      calls_at_example += sizes == Sizes::Example ? 1 : 0;
    } catch (const Error& error) {
      if (!is_broken_guard(error)) ADD_FAILURE() << error.what();
    }
  }
  EXPECT_GT(calls_at_example, 0) << "no call at the example's sizes could be compared";
}

}  // namespace lockstep

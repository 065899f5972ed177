// Every row of every cases.yaml, written as ONNX and run in ONNX Runtime, against the op's plain kernel.

#include <algorithm>
#include <cmath>
#include <regex>
#include <set>

#include "app/selftest/cases.h"
#include "ops/registry.h"
#include "runtime/execution/interpreter.h"
#include "tests/support/native_models.h"
#include "tests/writer/written.h"

namespace lockstep {
namespace {

/// All that the writer may refuse.
const std::regex kRefusals(
    "nothing like the (op incomplete_gamma|Airy)|cannot read the bytes|reads the bits|where its maxima lie|"
    "no (MaxRoiPool|NonMaxSuppression) (for f64|in opset 23)|no complex tensors|for u64");

/// The rows on which ONNX Runtime's own operator departs from PyTorch, as docs/writing-onnx.md says; and one whose
/// padding takes more memory than there is, once it is spelled out for float64.
const std::set<std::string> kDepartures = {"max_pool last_nan",
                                           "max_pool ties_and_nans",
                                           "layer_norm squares_overflow",
                                           "layer_norm cuda_far_from_zero",
                                           "layer_norm cuda_packs_far_from_zero",
                                           "conv vast_padding"};

struct Variant {
  bool has_symbolic_sizes = false;
  int64_t opset = writer::kDefaultOpset;
};

Model model_of(const OpDef& op, const CaseInstance& instance, bool has_symbolic_sizes) {
  TensorTypes types;
  for (const Tensor& input : instance.inputs) {
    if (!input) continue;
    TensorType& type = types.emplace_back(type_of(input));
    for (int64_t axis = 0; has_symbolic_sizes && axis < type.rank(); ++axis) {
      type.shape[axis] = Expr::size_symbol(format_text("n{}_{}", types.size(), axis), input.dim(axis));
    }
  }
  return native_model(types, [&](Graph& graph, const Values& parameters) {
    Values operands;
    auto next = parameters.begin();
    for (const Tensor& input : instance.inputs) operands.push_back(input ? *next++ : Value());
    const Values outputs = graph.add(op, operands, instance.attributes).outputs();
    // The signs of their vectors are arbitrary, and MaxRoiPool has no indices.
    if (op.name == "eigh" || op.name == "roi_pool") return Values{outputs[0]};
    return op.name == "svd" ? Values{outputs[1]} : outputs;
  });
}

std::string difference(const Tensor& got, const Tensor& want) {
  if (got.dtype() != want.dtype() || got.dims() != want.dims()) return format_text("{} instead of {}", got, want);
  if (!is_floating(want.dtype())) {
    return got.integers() == want.integers() ? "" : format_text("{} instead of {}", got.integers(), want.integers());
  }
  const std::vector<double> a = got.reals();
  const std::vector<double> b = want.reals();
  const double tolerance = want.dtype() == DType::F64   ? 1e-11
                           : want.dtype() == DType::F32 ? 2e-5
                                                        : 4 * float_limits(want.dtype()).epsilon;
  for (size_t i = 0; i < a.size(); ++i) {
    const bool is_near = std::isfinite(b[i]) && std::abs(a[i] - b[i]) <= tolerance * (std::abs(b[i]) + 1);
    if (!is_near && a[i] != b[i] && !(std::isnan(a[i]) && std::isnan(b[i])))
      return format_text("{} instead of {} at {}", a[i], b[i], i);
  }
  return {};
}

std::vector<std::string> stored_ops() {
  std::vector<std::string> names;
  for (const OpDef* op : ops::all_ops()) {
    if (!op->internal && !op->control) names.push_back(op->name);
  }
  return names;
}

class Rules : public WithOnnxRuntime, public testing::WithParamInterface<std::string> {
 protected:
  static void compare(const OpDef& op, const OpCase& row, DType dtype, const Variant& variant) {
    SCOPED_TRACE(
        format_text("{} in {}, opset {}, symbolic: {}", row.name, dtype, variant.opset, variant.has_symbolic_sizes));
    const CaseInstance instance = instantiate(op, row, dtype);
    std::vector<Tensor> inputs = instance.inputs;
    std::erase_if(inputs, [](const Tensor& input) { return !input; });
    const auto count = [](const Tensor& input) { return input.count(); };
    if (!inputs.empty() && count(std::ranges::max(inputs, {}, count)) > kMostElements) return;
    try {
      const Model model = model_of(op, instance, variant.has_symbolic_sizes);
      const std::vector<Tensor> got = Written(model, variant.opset)(inputs);
      const std::vector<Tensor> want = interpret(model, inputs).outputs;
      for (size_t i = 0; i < want.size(); ++i) EXPECT_EQ(difference(got.at(i), want[i]), "") << "output " << i;
    } catch (const Error& error) {
      const bool lacks_opset =
          variant.opset == writer::kOldestOpset && std::string(error.what()).find("--opset 18") != std::string::npos;
      EXPECT_TRUE(error.code() == ExitCode::Unsupported && (lacks_opset || std::regex_search(error.what(), kRefusals)))
          << error.what();
    }
  }

  /// Larger cases are there for the tiles of tuned kernels.
  static constexpr int64_t kMostElements = 2000;
};

TEST_P(Rules, ComputeWhatThePlainKernelDoes) {
  const OpDef& op = *ops::find_op(GetParam());
  for (const OpCase& row : cases_of(op.name)) {
    if (kDepartures.contains(op.name + " " + row.name)) continue;
    bool is_first = true;
    for (const DType dtype :
         {DType::F32, DType::I64, DType::F64, DType::F16, DType::BF16, DType::I8, DType::U8, DType::Bool}) {
      if (!row.error.empty() || !row.covers(dtype) || !op.cpu_dtypes.contains(dtype)) continue;
      compare(op, row, dtype, {});
      if (!std::exchange(is_first, false)) continue;
      compare(op, row, dtype, {.has_symbolic_sizes = true, .opset = writer::kOldestOpset});
      compare(op, row, dtype, {.opset = 23});
    }
  }
}

INSTANTIATE_TEST_SUITE_P(All, Rules, testing::ValuesIn(stored_ops()), [](const auto& info) { return info.param; });

}  // namespace
}  // namespace lockstep

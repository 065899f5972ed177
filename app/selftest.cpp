#include "app/selftest.h"

#include <algorithm>
#include <cmath>

#include "app/selftest/cases.h"
#include "app/selftest/finite_differences.h"
#include "ops/registry.h"
#include "runtime/execution/run_node.h"

namespace lockstep {
namespace {

using Tensors = std::vector<Tensor>;

/// How far a tuned kernel may lie from the plain one, as a share of the element's size plus the typical size.
double kernel_tolerance(DType dtype) {
  switch (real_dtype(dtype)) {
    case DType::F64: return 1e-11;
    case DType::F32: return 2e-5;
    default: return 2 * float_limits(dtype).epsilon;
  }
}

/// Tables give expected values to about six digits.
constexpr double kTableTolerance = 1e-5;

std::vector<double> real_parts(const Tensor& tensor) {
  return Tensor(real_dtype(tensor.dtype()), {tensor.count() * (is_complex(tensor.dtype()) ? 2 : 1)}, tensor.data())
      .reals();
}

double typical_size(const std::vector<double>& values) {
  std::vector<double> sizes;
  for (const double value : values) {
    if (std::isfinite(value) && value != 0) sizes.push_back(std::abs(value));
  }
  if (sizes.empty()) return 0;
  const auto median = sizes.begin() + (std::ssize(sizes) - 1) / 2;
  std::nth_element(sizes.begin(), median, sizes.end());
  return *median;
}

void require_close(const Tensor& got, const Tensor& want, double least_tolerance, std::string_view yardstick) {
  if (got.dtype() != want.dtype() || got.dims() != want.dims())
    throw Error::internal("gives {}, but {} {}", got, yardstick, want);
  const auto mismatch = [&](size_t i, const auto& a, const auto& b) {
    return Error::internal("gives {} at element {} of {}, but {} {}", a, i, got, yardstick, b);
  };
  if (!is_floating(real_dtype(want.dtype()))) {
    const std::vector<int64_t> a = got.integers();
    const std::vector<int64_t> b = want.integers();
    const auto [left, right] = std::mismatch(a.begin(), a.end(), b.begin());
    if (left != a.end()) throw mismatch(left - a.begin(), *left, *right);
    return;
  }
  const std::vector<double> a = real_parts(got);
  const std::vector<double> b = real_parts(want);
  const double tolerance = std::max(kernel_tolerance(want.dtype()), least_tolerance);
  const double floor = tolerance * typical_size(b) + float_limits(want.dtype()).smallest_normal;
  for (size_t i = 0; i < a.size(); ++i) {
    const bool near = std::isfinite(b[i]) && std::abs(a[i] - b[i]) <= tolerance * std::abs(b[i]) + floor;
    if (!near && a[i] != b[i] && !(std::isnan(a[i]) && std::isnan(b[i]))) throw mismatch(i, a[i], b[i]);
  }
}

/// A model of the one op.
struct CaseModel {
  Model model{.graph = std::make_shared<Graph>()};
  Tensors arguments;
  const Node* node = nullptr;

  CaseModel(const OpDef& op, const CaseInstance& instance, const std::vector<bool>& is_constant) {
    Graph& graph = *model.graph;
    Values operands;
    for (size_t i = 0; i < instance.inputs.size(); ++i) {
      const Tensor& input = instance.inputs[i];
      if (!input || is_constant[i]) {
        operands.push_back(input ? graph.constant(input) : Value());
        continue;
      }
      operands.push_back(graph.parameter(type_of(input)));
      model.inputs.push_back({op.inputs[std::min(i, op.inputs.size() - 1)].name, type_of(input), {}});
      arguments.push_back(input);
    }
    node = &graph.add(op, operands, instance.attributes);
    graph.main().results = node->outputs();
    model.outputs = op.outputs;
  }
};

Tensors run_case(const Node& node, Tensors inputs, Device& device) {
  inputs.resize(node.inputs().size());
  Tensors outputs;
  if (node.op().control) {
    outputs = make_outputs(node);
    run_effect(node, inputs, outputs, *seeded_draws(0));
  } else {
    device.enter([&] { outputs = run_node(node, inputs, device); });
  }
  return outputs;
}

bool has_kernel(const Node& node, Device& device) {
  WeightCache weights;
  bool found = false;
  device.enter([&] {
    found = static_cast<bool>(device.prepare({node, weights, std::vector<bool>(node.outputs().size(), true)}));
  });
  return found;
}

class OpTester {
 public:
  OpTester(const OpDef& op, const std::shared_ptr<Device>& device, SelftestReport& report)
      : op_(op), device_(device), report_(report), cases_(cases_of(op.name)) {}

  void test(DType dtype) {
    kernel_seen_ = false;
    for (const OpCase& row : cases_) {
      if (!row.covers(dtype)) continue;
      ++report_.checks;
      try {
        row.error.empty() ? check_values(row, dtype) : check_refusal(row, dtype);
      } catch (const Error& error) {
        report_.failures.push_back({op_.name, row.name, to_string(dtype), error.what()});
      }
    }
    if (!kernel_seen_) {
      report_.failures.push_back({op_.name, "", to_string(dtype), "is declared, but no case reached a kernel for it"});
    }
  }

 private:
  void check_values(const OpCase& row, DType dtype) {
    const CaseInstance instance = instantiate(op_, row, dtype);
    const CaseModel built(op_, instance, instance.is_constant);
    const Node& node = *built.node;
    kernel_seen_ = kernel_seen_ || op_.view || op_.control || (has_work(node) && has_kernel(node, *device_));
    const Tensors plain = run_case(node, instance.inputs, *make_plain_device());
    for (size_t i = 0; i < row.expect.size(); ++i) {
      require_close(plain.at(i), expected_tensor(row.expect[i], plain[i].dtype()), kTableTolerance, "the case expects");
    }
    const Tensors tuned = run_case(node, instance.inputs, *device_);
    for (size_t i = 0; i < plain.size(); ++i) require_close(tuned[i], plain[i], 0, "the plain kernel gives");

    if (dtype == DType::F64 && row.check_gradient && op_.gradient != nullptr) {
      std::vector<bool> is_fixed(instance.inputs.size(), false);
      for (const size_t position : row.fixed) is_fixed.at(position) = true;
      const CaseModel variable(op_, instance, is_fixed);
      check_gradients(variable.model, variable.arguments, device_);
    }
  }

  void check_refusal(const OpCase& row, DType dtype) const {
    try {
      const CaseInstance instance = instantiate(op_, row, dtype);
      const CaseModel built(op_, instance, instance.is_constant);
      run_case(*built.node, instance.inputs, *device_);
    } catch (const Error& error) {
      if (std::string_view(error.what()).find(row.error) != std::string_view::npos) return;
      throw Error::internal("must be refused with '{}', but the error is: {}", row.error, error.what());
    }
    throw Error::internal("must be refused with '{}', but ran", row.error);
  }

  const OpDef& op_;
  const std::shared_ptr<Device>& device_;
  SelftestReport& report_;
  std::vector<OpCase> cases_;
  bool kernel_seen_ = false;
};

std::vector<const OpDef*> chosen_ops(const std::vector<std::string>& names) {
  if (names.empty()) return ops::all_ops();
  std::vector<const OpDef*> chosen;
  for (const std::string& name : names) {
    chosen.push_back(ops::find_op(name));
    if (chosen.back() == nullptr)
      throw Error::bad_input("there is no op named '{}'; `lockstep ops` lists them", printable(name));
  }
  return chosen;
}

}  // namespace

SelftestReport selftest(const SelftestOptions& options) {
  SelftestReport report{.device = options.device->description()};
  const std::vector<const OpDef*> chosen = chosen_ops(options.ops);
  int done = 0;
  for (const OpDef* op : chosen) {
    if (options.on_progress) options.on_progress(done++, static_cast<int>(chosen.size()), op->name);
    if (op->family == "structure" && op->control) continue;  // The runtime executes these itself.
    OpTester tester(*op, options.device, report);
    for (const DType dtype : options.device->dtypes(*op).list()) tester.test(dtype);
  }
  return report;
}

}  // namespace lockstep

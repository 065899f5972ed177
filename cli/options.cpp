#include "cli/options.h"

#include <filesystem>

#include "converter/read.h"

namespace lockstep::cli {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kMostTrials = 10'000;
constexpr double kAnyNumber = std::numeric_limits<double>::max();

bool is_no_model(const std::string& path) {
  if (is_hub_name(path) || holds_pretrained(path)) return false;
  // A pipe can be read only once, and an ONNX tensor starts as an ONNX model does.
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored) || path.ends_with(".pb")) return true;
  try {
    detect_format(path);
    return false;
  } catch (const Error&) {
    return true;
  }
}

}  // namespace

Option flag(std::string names, bool& target, std::string help) {
  return {std::move(names), "", std::move(help), [&target](const std::string&) { target = true; }};
}

Option text(std::string names, std::string value, std::string& target, std::string help) {
  return {std::move(names), std::move(value), std::move(help), [&target](const std::string& given) { target = given; }};
}

Option texts(std::string names, std::string value, std::vector<std::string>& target, std::string help) {
  return {.names = std::move(names),
          .value = std::move(value),
          .help = std::move(help),
          .take = [&target](const std::string& given) { target.push_back(given); },
          .repeats = true};
}

Option tensor_files(std::string names, std::vector<std::string>& target, std::string help) {
  Option option = texts(std::move(names), "PATH...", target, std::move(help));
  option.takes_further = is_no_model;
  return option;
}

Option required(Option option) {
  option.required = true;
  return option;
}

Option needing(std::string other, Option option) {
  option.needs = std::move(other);
  return option;
}

Options operator+(Options first, const Options& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Options input_options(ModelOptions& model) {
  return {
      texts("--input", "SPEC", model.input_specs,
            "One argument, by position or name: f32[1,3,224,224], x=f32[batch=2,8] with a dynamic size, "
            "i64[1,16]:0..100 with a range, or a plain 20, 0.5, true, none, '\"text\"'"),
      tensor_files("--inputs", model.input_files,
                   "Real inputs in files or a folder, one trial a file: safetensors, .npz, .npy, .pb or .pt"),
  };
}

Options source_options(ModelOptions& model) {
  return {
      text("--method", "NAME", model.method, "The method of a TorchScript module (default: forward)"),
      texts("--torch-library", "LIB", model.torch_libraries, "Load the PyTorch side of a custom operator"),
  };
}

Options pretrained_options(PretrainedOptions& pretrained) {
  return {
      text("--dtype", "f32|f16|bf16", pretrained.dtype, "Load a folder or hf:NAME in this dtype (default: as saved)"),
      flag("--trust-remote-code", pretrained.trust_remote_code, "Run the Python code that comes with such a model"),
  };
}

Options gradient_options(std::optional<GradientOptions>& gradients) {
  const auto take_order = [&](const std::string& order) { gradients.emplace().order = order == "1" ? 1 : 2; };
  const auto take_wrt = [&](const std::string& wrt) {
    if (!gradients) return;
    using enum WithRespectTo;
    gradients->wrt = wrt == "inputs" ? Inputs : wrt == "params" ? Parameters : All;
  };
  return {
      {"--grad", "1|2", "Take gradients too, to this order", take_order},
      needing("--grad", {"--wrt", "inputs|params|all", "What to differentiate by (default: inputs)", take_wrt}),
  };
}

Options gradient_options(std::optional<GradientOptions>& gradients, std::string& cotangents) {
  return gradient_options(gradients) +
         Options{needing("--grad", text("--cotangents", "FILE", cotangents, "Weights for the floating outputs"))};
}

Options comparison_options(CheckedJob& job) {
  VerifyOptions& verify = job.verify;
  return {
      number("--rtol", "R", verify.rtol, 0.0, kAnyNumber, "Relative tolerance; with --atol, the only rule"),
      number("--atol", "A", verify.atol, 0.0, kAnyNumber, "Absolute tolerance; where one is given, the other is 0"),
      number("--min-cosine", "C", verify.budget.cosine, -1.0, 1.0,
             "A budget: the least cosine of each output, over all trials"),
      number("--min-sqnr", "DB", verify.budget.sqnr, -kAnyNumber, kAnyNumber,
             "A budget: the least signal-to-noise ratio of each output"),
      number("--min-top1", "SHARE", verify.budget.top1, 0.0, 1.0,
             "A budget: the least share of rows whose largest value stays in place"),
      number("--trials", "N", verify.trials, 1, kMostTrials, "Calls to compare (default: 3, or one for each --inputs)"),
      text("--reference-device", "NAME", job.reference_device, "Where LibTorch runs: cpu (default), cuda or cuda:N"),
      flag("--edge-values", verify.edge_values, "Add trials with zeros, ties, large values, NaN and infinities"),
      flag("--layers", verify.layers, "Compare every intermediate value, on a pass too"),
  };
}

Option threads_option(int& threads) {
  return number("--threads", "N", threads, 0, kMostThreads, "CPU threads (default: all cores)");
}

Option plugin_option(RuntimeOptions& runtime) {
  return texts("--plugin", "LIB", runtime.plugins, "Load a plug-in with ops, a device or an engine");
}

Options device_options(RuntimeOptions& runtime) {
  return {
      text("--device", "NAME", runtime.device, "cpu, cuda, cuda:N or a plug-in's device (default: cpu)"),
      threads_option(runtime.device_options.threads),
      plugin_option(runtime),
  };
}

Options runtime_options(RuntimeOptions& runtime) {
  const auto take_stream = [&](const std::string& name) {
    runtime.stream = name == "philox" ? RandomStream::Philox : RandomStream::Mt19937;
  };
  return device_options(runtime) +
         Options{
             number("--seed", "N", runtime.seed, uint64_t{0}, UINT64_MAX, "For inputs and random ops (default: 0)"),
             {"--rng", "mt19937|philox", "Follow PyTorch's CPU stream (the default) or its CUDA stream", take_stream},
             flag("--tf32", runtime.device_options.allow_tf32, "Let a GPU round float32 products to TF32"),
             texts("--disable-pass", "NAME", runtime.disabled_passes, "Leave out one optimisation, or all"),
         };
}

Options output_options(OutputOptions& output) {
  return {
      text("--json", "FILE", output.json, "Write a JSON report; - for standard output"),
      flag("-q,--quiet", output.quiet, "Print nothing but errors"),
  };
}

}  // namespace lockstep::cli

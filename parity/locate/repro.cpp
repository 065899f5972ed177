#include "parity/locate/repro.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <system_error>
#include <utility>

#include "core/files/mapped_file.h"
#include "core/files/output_file.h"
#include "core/files/safetensors.h"
#include "parity/engines/native/native_engine.h"
#include "runtime/lks_file.h"

namespace lockstep::parity {
namespace {

namespace fs = std::filesystem;

std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_.:+-").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

NamedTensors by_position(const std::vector<Tensor>& tensors) {
  NamedTensors named;
  for (const Tensor& tensor : tensors) named.push_back({to_string(named.size()), tensor});
  return named;
}

class Repro {
 public:
  Repro(fs::path folder, Comparison& comparison)
      : folder_(std::move(folder)), comparison_(comparison), trials_(comparison.trials()), sides_(trials_.sides()) {}

  void add_piece(const Piece& piece, const Distance& allowed) {
    add_model(piece.model);
    add_tensors("--inputs", "inputs", by_position(piece.inputs));
    add_tensors("--expect", "expected", by_position({piece.expected}));
    add_tensors("", "actual", by_position({piece.actual}));
    // One op's error may be within the default tolerance, and only grow past it later.
    const double error = distance(piece.expected, piece.actual).max;
    add_option("--atol", brief(std::min(allowed.max, error / 2)));
  }

  void add_whole(size_t failing) {
    if (sides_.native != nullptr) {
      add_model(sides_.native->session(comparison_.stage().widen_to).model());
    } else {
      write_file(folder_ / "model.onnx", MappedFile(sides_.other.path).view());
      words_.insert(words_.end(), {"model.onnx", "--engine", "onnxruntime"});
    }
    const bool needs_history = sides_.native != nullptr && !sides_.state_names.empty();
    for (size_t trial = needs_history ? 0 : failing; trial <= failing; ++trial)
      add_trial(trial, trial == failing ? "" : format_text(".{}", trial));

    const VerifyOptions& options = trials_.options();
    if (!trials_[failing].draws.empty()) add_option("--seed", to_string(trials_[failing].seed));
    if (options.rtol) add_option("--rtol", to_string(*options.rtol));
    if (options.atol) add_option("--atol", to_string(*options.atol));
    if (const std::optional<double> error = error_within_tolerance(failing)) add_option("--atol", brief(*error / 2));
    if (!comparison_.stage().gradients) return;
    const GradientRequest request = comparison_.extras_for(sides_.other, failing).gradients.value();
    add_option("--grad", to_string(request.options.order));
    if (request.options.wrt != WithRespectTo::Inputs)
      add_option("--wrt", request.options.wrt == WithRespectTo::All ? "all" : "params");
    add_tensors("--cotangents", "cotangents", by_position(request.cotangents));
  }

  std::string finish() {
    if (sides_.native != nullptr && !sides_.native->session().device().is_host())
      add_option("--device", sides_.native->session().device().name());
    const std::string command = join(words_, " ");
    write_file(
        folder_ / "repro.sh",
        "#!/bin/sh\n# Exits with 1 while the failure lasts. Further arguments, such as --plugin, are passed on.\n"
        "cd \"$(dirname \"$0\")\" && exec " +
            command + " \"$@\"\n");
    std::error_code ignored;
    fs::permissions(folder_ / "repro.sh", fs::perms::owner_exec, fs::perm_options::add, ignored);
    return command;
  }

 private:
  /// The error of a failure that only float64 runs of both sides show, which a recording cannot give.
  std::optional<double> error_within_tolerance(size_t trial) const {
    std::optional<double> error;
    for (const Judgement& judgement : comparison_.judgements()) {
      if (std::ranges::count(judgement.failing_trials, trial) == 0) continue;
      if (judgement.report.statistics.outside > 0 || !judgement.report.yardstick) return std::nullopt;
      error = judgement.report.yardstick->other_error;
    }
    return error;
  }

  void add_option(const std::string& option, const std::string& value) {
    words_.insert(words_.end(), {option, shell_word(value)});
  }

  void add_model(const Model& model) {
    write_lks((folder_ / "piece.lks").string(), model);
    words_.emplace_back("piece.lks");
  }

  void add_tensors(const std::string& option, const std::string& stem, const NamedTensors& tensors) {
    write_safetensors((folder_ / (stem + ".safetensors")).string(), tensors);
    if (!option.empty()) add_option(option, stem + ".safetensors");
  }

  void add_trial(size_t trial, const std::string& suffix) {
    std::vector<Tensor> inputs = sides_.other.pick(trials_[trial].inputs);
    if (sides_.native != nullptr)
      inputs = cast_inputs(sides_.native->session(comparison_.stage().widen_to).model(), inputs);
    add_tensors("--inputs", "inputs" + suffix, by_position(inputs));

    const Outcome& reference = comparison_.reference(trial);
    if (trial == trials_.size()) {
      add_tensors("--expect", "expected" + suffix, reference.outputs);
      return;
    }
    // The command matches the expected values to the other side's names.
    const Outcome& other = comparison_.other(trial);
    NamedTensors actual = other.outputs;
    NamedTensors expected = other.outputs;
    const std::vector<size_t> positions = pair_outputs(reference.outputs, other.outputs).value();
    for (size_t i = 0; i < positions.size(); ++i) expected[positions[i]].tensor = reference.outputs[i].tensor;
    for (size_t i = 0; i < other.gradients.size(); ++i) {
      const auto named = std::ranges::find(reference.gradients, other.gradients[i].name, &NamedTensor::name);
      actual.push_back(other.gradients[i]);
      expected.push_back(
          {other.gradients[i].name, (named != reference.gradients.end() ? *named : reference.gradients.at(i)).tensor});
    }
    add_tensors("--expect", "expected" + suffix, expected);
    add_tensors("", "actual" + suffix, actual);
  }

  fs::path folder_;
  Comparison& comparison_;
  const Trials& trials_;
  const Sides& sides_;
  std::vector<std::string> words_ = {"lockstep", "verify"};
};

}  // namespace

void require_repro_folder(const std::string& folder) {
  std::error_code ignored;
  if (fs::is_directory(folder, ignored)) {
    require_writable(fs::path(folder) / "repro.sh");
  } else if (fs::exists(folder, ignored)) {
    throw Error::bad_input("{} is a file, and --repro takes a folder", folder);
  } else {
    require_writable(folder.substr(0, folder.find_last_not_of('/') + 1));
  }
}

std::string write_repro(const std::string& folder, Comparison& comparison, size_t trial, const Survey* survey,
                        const std::optional<Location>& location) {
  std::error_code error;
  fs::create_directory(folder, error);
  if (error) throw Error::bad_input("cannot make the folder {}: {}", folder, error.message());

  Repro repro(folder, comparison);
  if (location && location->piece) {
    const size_t position = location->position.value();
    repro.add_piece(*location->piece, survey->allowed(position, survey->counterpart(position)->own));
  } else {
    repro.add_whole(trial);
  }
  return repro.finish();
}

}  // namespace lockstep::parity

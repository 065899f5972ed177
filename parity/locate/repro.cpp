#include "parity/locate/repro.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <filesystem>
#include <system_error>
#include <utility>

#include "core/files/output_file.h"
#include "core/files/safetensors.h"
#include "parity/engines/native/native_engine.h"
#include "parity/verdict/decide.h"
#include "runtime/transforms/transforms.h"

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

bool is_part_of_repro(const fs::path& path) {
  const std::string name = path.filename();
  const std::string stem = name.substr(0, name.find('.'));
  const bool names_tensors = stem == "inputs" || stem == "expected" || stem == "actual" || stem == "cotangents";
  return name == "piece.lks" || (names_tensors && path.extension() == ".safetensors");
}

class Repro {
 public:
  Repro(fs::path folder, const Examination& examination)
      : folder_(std::move(folder)),
        examination_(examination),
        trials_(examination.trials()),
        other_(trials_.sides().other) {}

  void add_piece(const IsolatedOp& piece, const Distance& allowed) {
    add_model(&piece.model);
    add_tensors("--inputs", "inputs", by_position(piece.inputs));
    add_tensors("--expect", "expected", by_position({piece.expected}));
    add_tensors("", "actual", by_position({piece.actual}));
    // One op's error may be within the default tolerance, and only grow past it later.
    const double error = distance(piece.expected, piece.actual).max;
    add_option("--atol", brief(std::min(allowed.max, error / 2)));
  }

  void add_whole() {
    const std::optional<DType> widen_to = examination_.stage().widen_to;
    if (widen_to && other_.can().runs_graph) widened_ = widened(*other_.subject().graph, *widen_to);
    add_model(widened_ ? &*widened_ : nullptr);
    const Trial& trial = examination_.trial();
    for (const Stimulus& earlier : trials_.history()) {
      if (earlier.index < trial.index) add_earlier(earlier);
    }
    add_failing();

    const VerifyOptions& options = trials_.options();
    if (!trial.draws.empty()) add_option("--seed", to_string(trial.seed));
    for (const auto& [option, value] : {std::pair("--rtol", options.rtol),
                                        {"--atol", options.atol},
                                        {"--min-cosine", options.budget.cosine},
                                        {"--min-sqnr", options.budget.sqnr},
                                        {"--min-top1", options.budget.top1}}) {
      if (value) add_option(option, to_string(*value));
    }
    if (const std::optional<double> error = error_too_small_to_show()) add_option("--atol", brief(*error / 2));
    if (!examination_.stage().gradients) return;
    const GradientRequest request = examination_.options_for(other_).gradients.value();
    add_option("--grad", to_string(request.options.order));
    if (request.options.wrt != WithRespectTo::Inputs)
      add_option("--wrt", request.options.wrt == WithRespectTo::All ? "all" : "params");
    add_tensors("--cotangents", "cotangents", by_position(request.cotangents));
  }

  std::string finish() {
    if (!has_model_) return "";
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
  /// The error of a failure that it takes the reference's own runs to tell from rounding, which a recording cannot
  /// give.
  std::optional<double> error_too_small_to_show() const {
    const Policy& policy = trials_.policy();
    std::optional<double> error;
    for (const Sample& sample : examination_.samples()) {
      if (policy.is_users() || !is_mismatch(sample, policy)) continue;
      const Statistics& statistics = sample.statistics;
      if (!sample.rounding || !(statistics.max_abs.error < std::sqrt(sample.epsilon) * statistics.reference_max))
        return std::nullopt;
      error = statistics.max_abs.error;
    }
    return error;
  }

  void add_option(const std::string& option, const std::string& value) {
    words_.insert(words_.end(), {option, shell_word(value)});
  }

  void add_model(const Model* piece) {
    const std::vector<std::string> words = other_.engine->save(folder_.string(), piece);
    has_model_ = !words.empty();
    for (const std::string& word : words) words_.push_back(shell_word(word));
  }

  void add_tensors(const std::string& option, const std::string& stem, const NamedTensors& tensors) {
    write_safetensors((folder_ / (stem + ".safetensors")).string(), tensors);
    if (!option.empty()) add_option(option, stem + ".safetensors");
  }

  void add_inputs(const Stimulus& stimulus, const std::string& stem) {
    const std::vector<Tensor> inputs = other_.pick(stimulus.inputs);
    add_tensors("--inputs", stem, by_position(widened_ ? cast_inputs(*widened_, inputs) : inputs));
  }

  /// A call that only brings the state about is held to what the other side gave.
  void add_earlier(const Stimulus& stimulus) {
    add_inputs(stimulus, format_text("inputs.{}", stimulus.index));
    if (!replay_) replay_.emplace(trials_, other_, examination_.stage().widen_to);
    CallOptions options;
    if (examination_.stage().gradients) options.gradients = {trials_.options().gradients.value()};
    EngineResult result = replay_->run(stimulus, options);
    result.outputs.insert(result.outputs.end(), result.gradients.begin(), result.gradients.end());
    add_tensors("--expect", format_text("expected.{}", stimulus.index), result.outputs);
  }

  void add_failing() {
    add_inputs(examination_.trial(), "inputs");
    const EngineResult& reference = examination_.reference();
    if (examination_.trial().failure) {
      add_tensors("--expect", "expected", reference.outputs);
      return;
    }
    // The command matches the expected values to the other side's names.
    const EngineResult& other = examination_.other();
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
    add_tensors("--expect", "expected", expected);
    add_tensors("", "actual", actual);
  }

  fs::path folder_;
  const Examination& examination_;
  const Trials& trials_;
  const Side& other_;
  std::optional<Model> widened_;
  std::optional<Replay> replay_;
  bool has_model_ = false;
  std::vector<std::string> words_ = {"lockstep", "verify"};
};

}  // namespace

void require_repro_folder(const std::string& folder) {
  std::error_code ignored;
  if (fs::is_directory(folder, ignored)) {
    require_writable(fs::path(folder) / "repro.sh");
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
      if (!is_part_of_repro(entry.path())) continue;
      require_writable(entry.path());
      if (!fs::exists(fs::path(folder) / "repro.sh", ignored))
        throw Error::bad_input("--repro would replace {}, which is not from an earlier repro", entry.path().string());
    }
  } else if (fs::exists(folder, ignored)) {
    throw Error::bad_input("{} is a file, and --repro takes a folder", folder);
  } else {
    require_writable(folder.substr(0, folder.find_last_not_of('/') + 1));
  }
}

std::string write_repro(const std::string& folder, const Examination& examination, const LayerScan* scan,
                        const std::optional<Location>& location) {
  std::error_code error;
  fs::create_directory(folder, error);
  if (error) throw Error::bad_input("cannot make the folder {}: {}", folder, error.message());

  Repro repro(folder, examination);
  if (location && location->piece) {
    const size_t position = location->position.value();
    repro.add_piece(*location->piece, scan->allowed(position, scan->counterpart(position)->own));
  } else {
    repro.add_whole();
  }
  return repro.finish();
}

}  // namespace lockstep::parity

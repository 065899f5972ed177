#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "app/onnx_output.h"
#include "app/shared_inputs.h"
#include "app/verify.h"
#include "parity/engines/remote/caller.h"

namespace lockstep {

/// Gives the next example, or nothing after the last.
using ExampleStream = decltype(VerifyOptions::examples);

using SharedModel = std::shared_ptr<const Model>;

inline SharedModel shared(Model model) { return std::make_shared<const Model>(std::move(model)); }

/// A conversion as its users will have it.
struct Stored {
  SharedModel graph;
  /// The file that is run in place of the graph, if any.
  const OnnxOutput* onnx = nullptr;
  /// The conversion that `graph` was made from, where that has fewer bits.
  SharedModel wide;

  /// The graph of the source.
  const SharedModel& faithful() const { return wide ? wide : graph; }
  std::vector<UnsupportedOperator> unsupported() const {
    return onnx != nullptr ? onnx->unsupported() : std::vector<UnsupportedOperator>();
  }
};

/// The reference of a pair.
struct Reference {
  /// The user's description of the inputs, with all that the other side is to follow.
  GivenInputs described;
  /// What the engine reads; null for a live model.
  std::unique_ptr<const SourceModel> source;
  std::unique_ptr<Engine> engine;

  const ModelInputs& inputs() const { return engine->subject().inputs; }
};

/// A job's files and device, opened before the slow work so that a wrong argument fails at once.
class JobSetup {
 public:
  JobSetup(const CheckedJob& job, const Progress& progress);

  JobSetup(const VerifyJob& job, const Progress& progress);

  const GivenInputs& inputs() const { return inputs_; }
  const Caller& caller() const { return caller_; }

  /// A pass over the user's examples: the files, then what is left of the data set. `graph` may be null, and else
  /// must outlive the pass: it gives what the files of a decoder may leave out.
  ExampleStream examples(const Model* graph, size_t first_file = 0) const;
  /// 0 where that is not known.
  int example_count() const { return options_.example_count; }
  /// Has the checks take these in the place of all the user's examples.
  void check_only(ExampleStream examples, int count) { chosen_ = {std::move(examples), count}; }

  /// The model to convert, which for a live one is its capture.
  SourceModel source(ModelOptions model) const;

  Program read(const ModelOptions& model) const;

  /// About the models that have been read.
  std::vector<std::string> warnings() const { return {warnings_.begin(), warnings_.end()}; }

  Conversion convert(const SourceModel& source) const;

  /// The graph that steers the trials of a model which another engine runs. It may be null.
  SharedModel graph_of(const SourceModel& source) const;

  std::unique_ptr<Engine> open_reference(const SourceModel& source, SharedModel graph, Engine* live = nullptr) const;

  /// `other` are the inputs that the other side states.
  Reference open_reference(const ModelOptions& model, const ModelInputs& other) const;

  std::unique_ptr<Engine> open_live(const LiveModel& live, const ModelInputs& inputs,
                                    const GivenInputs& described) const;

  /// For a file that the engine alone reads.
  std::unique_ptr<Engine> open_unread(const std::string& engine, const std::string& path, ModelInputs inputs) const;

  std::unique_ptr<Engine> open_other(const std::string& engine, const SourceModel& source, SharedModel graph) const;

  std::unique_ptr<Engine> open_converted(const std::string& engine, Subject subject) const;

  /// What a converted file keeps for `generate`; empty for a model that does not generate.
  std::string generation_settings() const { return caller_.generation ? caller_.generation->settings : ""; }

  Report check(Engine& reference, Engine& other) const;

  Report check_recorded(Engine& other) const;

  Report check_dumps(Engine& reference, const TensorFiles& dumps) const;

  /// Against the recorded outputs where there are some, and else against the source or the live model behind it.
  Report check_conversion(const SourceModel& source, const Stored& stored, const std::vector<Expr>& refused) const;

  /// The same for what was written from the `.lks` file at `path`.
  Report check_conversion(const std::string& path, const Stored& stored) const;

 private:
  /// `other` is the job's second model. With `converts` the first is compared with its own conversion.
  JobSetup(const CheckedJob& job, const Progress& progress, const std::string& other, bool converts);

  std::unique_ptr<Engine> open_stored(const Stored& stored, Subject subject) const;

  Report check_capture(const LiveModel& live, const SourceModel& capture, const Stored& stored,
                       const std::vector<Expr>& refused) const;

  EngineRequest request_for(const SourceModel& source, SharedModel graph) const;

  GivenInputs inputs_;
  TensorFiles recorded_;
  VerifyOptions options_;
  Progress progress_;
  EngineRequest request_;
  std::string reference_device_;
  Caller caller_;
  std::optional<std::pair<ExampleStream, int>> chosen_;
  mutable std::set<std::string> warnings_;
};

using Store = std::function<Stored(const Model&)>;

/// Converts `source`, has `store` put the result as its users will have it, and verifies that. Where a live module and
/// its capture part at a size of 0 or 1, a guard keeps the conversion from that size.
JobResult convert_and_check(const JobSetup& setup, const SourceModel& source, const Store& store);

}  // namespace lockstep

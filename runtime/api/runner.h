#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/tensors/strided_array.h"
#include "runtime/execution/session.h"

namespace lockstep {

struct RunnerOptions {
  /// "cpu", "cuda", "cuda:N" or a plug-in's device.
  std::string device = "cpu";
  /// 0 for all cores.
  int threads = 0;
  bool allow_tf32 = false;
  uint64_t seed = 0;
  RandomStream stream = RandomStream::Mt19937;
};

/// An output that comes back as an input of the next call, by name. An input that names itself stays as the call leaves
/// it.
struct Feedback {
  std::string output;
  std::string input;
};

/// A model for a program to call: it keeps the state and the random stream from one call to the next.
///
/// Any number of threads may use one runner. Calls of a model without state run side by side; calls of one
/// with state take turns. For conversations that are independent, give each a `fork`.
class Runner {
 public:
  /// Loads a `.lks` file.
  explicit Runner(const std::string& path, const RunnerOptions& options = {});
  explicit Runner(Model model, const RunnerOptions& options = {});
  explicit Runner(std::shared_ptr<const Session> session, uint64_t seed = 0,
                  RandomStream stream = RandomStream::Mt19937);
  Runner(Runner&&) noexcept;
  Runner& operator=(Runner&&) noexcept;
  ~Runner();

  const Model& model() const { return session_->model(); }
  Device& device() const { return session_->device(); }
  /// The positions of the inputs that a call changes in the caller's memory.
  std::vector<size_t> written() const;

  /// `inputs` are in the order of `model().inputs`. Those of `written()` are changed in place, and the others
  /// only read. The outputs, in the order of `model().outputs`, are the caller's own to keep and to change. A call
  /// that throws leaves the state and the inputs as they were.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs);
  /// The same where `inputs` may be dense copies: the model writes to the `originals`.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs, const std::vector<StridedArray>& originals);
  /// The same for inputs and outputs in the memory of `device()`. On a GPU it follows the work in CUDA's default
  /// stream, and the outputs are complete when it returns.
  std::vector<Tensor> run_on_device(const std::vector<Tensor>& inputs);
  /// `run` by name.
  NamedTensors run_named(const NamedTensors& inputs);
  /// Puts named inputs in the order that `run` takes, with no tensor for a carried one that is left out.
  std::vector<Tensor> ordered(const NamedTensors& inputs) const;
  /// Names what `run` gives, and leaves the carried outputs out.
  NamedTensors named(std::vector<Tensor> outputs) const;

  /// A fork that keeps these outputs where they are made, and feeds them to the next call, such as a decoder's cache.
  /// `run` gives no tensor for them. It takes none for their inputs either, unless to start anew, and never writes to
  /// one that it is given. Its calls take turns.
  Runner carrying(const std::vector<Feedback>& feedback, uint64_t seed = 0) const;
  /// Whether an earlier call has left it a value for this input.
  bool carries(const std::string& input) const;
  /// A copy of what is carried now, by the names of the inputs.
  NamedTensors carried() const;

  /// A copy of the state as it is now.
  NamedTensors state() const;
  /// Throws bad input unless there is one tensor of the right dtype and rank for each variable.
  void set_state(const NamedTensors& state);
  /// In the first `variables` of the state, gives each row the elements of its source, in place. A source must be its
  /// own source.
  void copy_state_rows(size_t variables, const std::vector<int64_t>& sources);
  /// Goes back to the saved state with nothing carried, and to the start of this seed's random stream.
  void reset(uint64_t seed = 0);

  /// A runner that shares this one's weights and plans. It starts from this one's present state and what it carries,
  /// with a random stream of its own.
  Runner fork(uint64_t seed = 0) const;

 private:
  struct Memory;

  std::vector<Tensor> run_at(const std::vector<Tensor>& inputs, const std::vector<StridedArray>& originals,
                             bool on_host);

  std::shared_ptr<const Session> session_;
  std::unique_ptr<Memory> memory_;
};

}  // namespace lockstep

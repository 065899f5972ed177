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

  /// `inputs` are in the order of `model().inputs`. Those of `model().written` are changed in place, and the others
  /// only read. The outputs, in the order of `model().outputs`, are the caller's own to keep and to change. A call
  /// that throws leaves the state and the inputs as they were.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs);
  /// The same where `inputs` may be dense copies: the model writes to the `originals`.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs, const std::vector<StridedArray>& originals);
  /// The same by name.
  NamedTensors run_named(const NamedTensors& inputs);

  /// A copy of the state as it is now.
  NamedTensors state() const;
  /// Throws bad input unless there is one tensor of the right dtype and rank for each variable.
  void set_state(const NamedTensors& state);
  /// Goes back to the saved state, and to the start of this seed's random stream.
  void reset(uint64_t seed = 0);

  /// A runner that shares this one's weights and plans. It starts from this one's present state, with a random
  /// stream of its own.
  Runner fork(uint64_t seed = 0) const;

 private:
  struct Memory;

  std::shared_ptr<const Session> session_;
  std::unique_ptr<Memory> memory_;
};

}  // namespace lockstep

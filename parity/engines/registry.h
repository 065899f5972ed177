#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "parity/engines/engine.h"

namespace lockstep {

struct Program;
struct Signature;

inline constexpr const char* kNativeEngine = "native";
inline constexpr double kEngineTimeoutSeconds = 600;

enum class Role : uint8_t { Reference, Other };

/// A model to run, and how.
struct EngineRequest {
  Subject subject;
  /// Its file as it was read, and how it is called. They outlive the engine. They are null for a `.lks` file, and
  /// for one that Lockstep does not read, which is `subject.label`.
  const Program* program = nullptr;
  const Signature* signature = nullptr;
  /// A reference runs as exactly as it can, and the other side as it would for its users.
  Role role = Role::Other;
  /// Where another framework runs: "cpu", "cuda" or "cuda:N".
  std::string device = "cpu";
  /// 0 for all cores.
  int threads = 0;
  /// For Lockstep's own runtime.
  SessionOptions session;
  RandomStream stream = RandomStream::Mt19937;
  /// The user's settings, for an engine that is not built in.
  std::map<std::string, std::string> options;
  /// How long an engine in a process of its own may take over one answer.
  double timeout_seconds = kEngineTimeoutSeconds;
};

/// Throws bad input where the engine does not run such a model, or not on that device.
using EngineFactory = std::function<std::unique_ptr<Engine>(const EngineRequest&)>;

/// A later engine takes the place of an earlier one of its name.
void add_engine(const std::string& name, EngineFactory factory);

/// The others may have formats and options of their own.
bool is_built_in_engine(const std::string& name);

/// A name that was not added here is sought among the installed Python packages. Throws bad input where it is nowhere.
std::unique_ptr<Engine> open_engine(const std::string& name, const EngineRequest& request);

/// For an engine of another framework: what that cannot do says nothing about the model.
template <typename Action>
auto or_inconclusive(const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    if (error.code() != ExitCode::Unsupported) throw;
    throw Error(ExitCode::Inconclusive, error.what());
  }
}

/// A module exports this as `extern "C" lockstep_open_engine`.
using OpenEngine = void(const EngineRequest& request, std::unique_ptr<Engine>& engine);

}  // namespace lockstep

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "app/inspect.h"
#include "app/options.h"
#include "core/graph/origin.h"
#include "runtime/transforms/differentiate.h"

namespace lockstep {

struct BenchJob {
  /// A `.lks` file, or a source model to convert in memory.
  ModelOptions model;
  RuntimeOptions runtime;
  /// Time the gradients with the outputs.
  std::optional<GradientOptions> gradients;
  int warmup = 3;
  /// Where absent, as many as fill about a second, and at least five.
  std::optional<int> runs;
};

/// One step of the plan, after fusion.
struct StepTime {
  std::string op;
  std::string kernel;
  std::string device;
  /// Of its outputs.
  std::string type;
  Origin origin;
  double seconds = 0;
  /// Two for each term of a product's or convolution's sums, as the op defines them; 0 for other ops.
  int64_t flops = 0;
  /// Of all its operands and outputs.
  int64_t bytes = 0;
};

struct Benchmark {
  std::string path;
  std::string device;
  std::vector<NamedType> inputs;

  double load_seconds = 0;
  /// With planning and the packing of weights.
  double first_run_seconds = 0;
  /// Of each timed run, the fastest first.
  std::vector<double> seconds;
  /// 0 where it is not known.
  int64_t arena_bytes = 0;
  int64_t peak_memory_bytes = 0;

  /// In the order that they ran, each with its median over some further runs, which wait after every step.
  std::vector<StepTime> steps;
  std::vector<std::string> host_ops;

  /// 0 is the fastest run, 0.5 the median and 1 the slowest.
  double quantile(double share) const;
};

Benchmark run_job(const BenchJob& job, const Progress& progress = {});

}  // namespace lockstep

#include "app/bench.h"

#include <algorithm>
#include <chrono>
#include <fstream>

#include "app/op_work.h"
#include "app/source_model.h"
#include "core/files/tensor_file.h"
#include "parity/trials/inputs.h"
#include "runtime/storage/lks_file.h"

namespace lockstep {
namespace {

constexpr double kTargetSeconds = 1;
constexpr int kFewestRuns = 5;
constexpr int kMostRuns = 10'000;
constexpr int kProfiledRuns = 5;

template <typename Work>
double seconds_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The model's inputs, with the types and ranges that `specs` give them in place of their own.
std::vector<ModelInput> respecified(std::vector<ModelInput> inputs, const InputSpecs& specs) {
  std::vector<std::string> names;
  for (const ModelInput& input : inputs) names.push_back(input.name);
  size_t next_position = 0;
  for (const InputSpec& spec : specs) {
    if (spec.tensor() == nullptr) continue;  // Plain arguments were fixed at conversion.
    const size_t place =
        spec.name.empty() ? next_position++ : std::find(names.begin(), names.end(), spec.name) - names.begin();
    if (place >= inputs.size()) {
      throw Error::bad_input("{} fits no input: the model takes {}, {}", spec, count_of(std::ssize(names), "input"),
                             join(names, ", "));
    }
    inputs[place].type = spec.tensor()->type;
    if (spec.tensor()->range) inputs[place].range = spec.tensor()->range;
  }
  return inputs;
}

struct Benched {
  Model model;
  /// What to generate inputs by.
  std::vector<ModelInput> inputs;
};

Benched load(const ModelOptions& options, const GivenInputs& given) {
  if (is_lks_file(options.path)) {
    const Model model = read_lks(options.path);
    return {model, respecified(model.inputs, given.specs)};
  }
  const SourceModel source(read_source(options), given);
  return {as_stored(convert(source.program, source.signature).require_model()), source.signature.inputs};
}

std::vector<Tensor> make_inputs(const Benched& subject, const GivenInputs& given, uint64_t seed) {
  if (given.files.size() > 1) throw Error::bad_input("bench takes one file of inputs, not {}", given.files.size());
  if (!given.files.empty()) return match_inputs(given.files[0].tensors, subject.model.inputs);
  InputGenerator generator(subject.inputs, seed);
  std::optional<std::vector<Tensor>> generated = generator.generate(generator.example_sizes());
  if (!generated) throw Error::bad_input("the example's sizes make an input's size negative; give others with --input");
  return *std::move(generated);
}

/// One call of the model on the benchmark's inputs.
using ModelCall = std::function<void(const RunOptions& options)>;

std::vector<StepTime> profile_once(const ModelCall& call, const BenchJob& job) {
  std::vector<StepTime> steps;
  const std::unique_ptr<Draws> draws = seeded_draws(job.runtime.seed, job.runtime.stream);
  const auto record = [&](const StepRecord& step) {
    const Node& node = step.node;
    steps.push_back({node.op().name, step.kernel, step.device, join(node.outputs(), " "), *node.origin(), step.seconds,
                     flops_of(node), bytes_of(node)});
  };
  call({.draws = draws.get(), .on_step = record});
  return steps;
}

std::vector<StepTime> profile(const ModelCall& call, const BenchJob& job) {
  std::vector<std::vector<StepTime>> runs;
  for (int run = 0; run < std::min(kProfiledRuns, job.runs.value_or(kProfiledRuns)); ++run) {
    runs.push_back(profile_once(call, job));
  }
  std::vector<StepTime> steps = runs.back();
  for (size_t index = 0; index < steps.size(); ++index) {
    std::vector<double> times;
    for (const auto& run : runs) {
      if (run.size() == steps.size()) times.push_back(run[index].seconds);
    }
    std::sort(times.begin(), times.end());
    steps[index].seconds = times[times.size() / 2];
  }
  return steps;
}

/// `getrusage` would include the peak of the process that started this one.
int64_t peak_memory_bytes() {
  std::ifstream status("/proc/self/status");
  int64_t kilobytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kilobytes;
  }
  return kilobytes * 1024;
}

}  // namespace

double Benchmark::quantile(double share) const {
  const double place = share * static_cast<double>(seconds.size() - 1);
  const auto below = static_cast<size_t>(place);
  const size_t above = std::min(below + 1, seconds.size() - 1);
  return seconds[below] + (seconds[above] - seconds[below]) * (place - static_cast<double>(below));
}

Benchmark run_job(const BenchJob& job, const Progress& progress) {
  const GivenInputs given(job.model);
  const SessionOptions options = open_runtime(job.runtime);
  Benchmark benchmark{.path = job.model.path, .device = options.device->description()};

  Benched subject;
  std::optional<Session> session;
  std::optional<GradientSession> gradient_session;
  benchmark.load_seconds = seconds_of([&] {
    subject = load(job.model, given);
    if (job.gradients) gradient_session.emplace(subject.model, *job.gradients, options);
    if (!job.gradients) session.emplace(subject.model, options);
  });
  const std::vector<Tensor> inputs = make_inputs(subject, given, job.runtime.seed);
  for (size_t index = 0; index < inputs.size(); ++index) {
    benchmark.inputs.push_back({subject.model.inputs[index].name, to_string(inputs[index])});
  }

  const std::unique_ptr<Draws> draws = seeded_draws(job.runtime.seed, job.runtime.stream);
  const ModelCall call = [&](const RunOptions& how) {
    session ? session->run(inputs, {}, how) : gradient_session->run(inputs, {}, {}, how);
  };
  const auto time_one_run = [&] { return seconds_of([&] { call({.draws = draws.get()}); }); };
  if (progress) progress(0, 1, "warming up");
  double latest = benchmark.first_run_seconds = time_one_run();
  for (int run = 0; run < job.warmup; ++run) latest = time_one_run();
  const int runs =
      job.runs.value_or(static_cast<int>(std::clamp<double>(kTargetSeconds / latest, kFewestRuns, kMostRuns)));
  for (int run = 0; run < runs; ++run) {
    if (progress) progress(run, runs, "timing");
    benchmark.seconds.push_back(time_one_run());
  }
  std::sort(benchmark.seconds.begin(), benchmark.seconds.end());
  if (session) benchmark.arena_bytes = session->arena_bytes();
  benchmark.peak_memory_bytes = peak_memory_bytes();

  if (progress) progress(runs, runs, "timing each op");
  benchmark.steps = profile(call, job);
  if (session) benchmark.host_ops = session->host_ops();
  return benchmark;
}

}  // namespace lockstep

#include "runtime/include/lockstep/lockstep.h"

#include <algorithm>

#include "core/current_error.h"
#include "core/files/limits.h"
#include "core/files/mapped_file.h"
#include "core/version.h"
#include "runtime/api/runner.h"

using namespace lockstep;

static_assert(LOCKSTEP_BOOL == static_cast<int>(DType::Bool) && LOCKSTEP_I8 == static_cast<int>(DType::I8) &&
              LOCKSTEP_F16 == static_cast<int>(DType::F16) && LOCKSTEP_C128 + 1 == kAllDTypes.size());

struct lockstep_runner {
  explicit lockstep_runner(Runner loaded) : runner(std::move(loaded)) {
    for (const ModelInput& input : runner.model().inputs) input_types.push_back(to_string(input.type));
  }

  Runner runner;
  std::vector<std::string> input_types;
};

struct lockstep_outputs {
  explicit lockstep_outputs(std::vector<Tensor> results) : tensors(std::move(results)) {
    for (const Tensor& tensor : tensors) {
      views.push_back(
          {static_cast<lockstep_dtype>(tensor.dtype()), tensor.dims().size(), tensor.dims().data(), tensor.data()});
    }
  }

  std::vector<Tensor> tensors;
  std::vector<lockstep_tensor> views;
};

namespace {

thread_local std::string last_error;

template <typename Work>
lockstep_status guarded(Work work) noexcept {
  try {
    work();
    return LOCKSTEP_OK;
  } catch (...) {
    const Error error = current_error();
    last_error = error.what();
    if (error.code() == ExitCode::BadInput) return LOCKSTEP_BAD_INPUT;
    return error.code() == ExitCode::Unsupported ? LOCKSTEP_UNSUPPORTED : LOCKSTEP_INTERNAL;
  }
}

template <typename T>
T* not_null(T* pointer, const char* name) {
  if (pointer == nullptr) throw Error::bad_input("the argument `{}` is null", name);
  return pointer;
}

Tensor borrow(const lockstep_tensor& view, bool on_host = true) {
  if (view.rank == 0 && view.data == nullptr) return {};
  const auto code = static_cast<size_t>(view.dtype);
  if (code >= kAllDTypes.size()) throw Error::bad_input("{} is not a lockstep_dtype", code);
  if (view.rank > kMaxFileRank) throw Error::bad_input("a rank of {} exceeds the limit of {}", view.rank, kMaxFileRank);
  const Dims dims = view.rank == 0 ? Dims() : Dims(not_null(view.dims, "dims"), view.dims + view.rank);
  const auto bytes = static_cast<size_t>(element_count(dims)) * static_cast<size_t>(size_of(kAllDTypes[code]));
  if (bytes > 0) not_null(view.data, "data");
  if (!on_host) return {kAllDTypes[code], dims, view.data};
  return SharedBytes{{static_cast<const char*>(view.data), bytes}, nullptr}.as_tensor(kAllDTypes[code], dims);
}

}  // namespace

const char* lockstep_version() { return version().data(); }

const char* lockstep_last_error() { return last_error.c_str(); }

lockstep_status lockstep_load(const char* path, const char* device, int threads, lockstep_runner** runner) {
  return guarded([&] {
    *not_null(runner, "runner") = nullptr;
    const RunnerOptions options{.device = device == nullptr ? "cpu" : device, .threads = threads};
    *runner = new lockstep_runner(Runner(not_null(path, "path"), options));
  });
}

lockstep_status lockstep_fork(const lockstep_runner* runner, uint64_t seed, lockstep_runner** fork) {
  return guarded([&] {
    *not_null(fork, "fork") = nullptr;
    *fork = new lockstep_runner(not_null(runner, "runner")->runner.fork(seed));
  });
}

lockstep_status lockstep_carry(const lockstep_runner* runner, const lockstep_feedback* feedback, size_t count,
                               uint64_t seed, lockstep_runner** fork) {
  return guarded([&] {
    *not_null(fork, "fork") = nullptr;
    std::vector<Feedback> pairs;
    for (size_t index = 0; index < count; ++index) {
      const lockstep_feedback& pair = not_null(feedback, "feedback")[index];
      pairs.push_back({not_null(pair.output, "output"), not_null(pair.input, "input")});
    }
    *fork = new lockstep_runner(not_null(runner, "runner")->runner.carrying(pairs, seed));
  });
}

lockstep_status lockstep_reset(lockstep_runner* runner, uint64_t seed) {
  return guarded([&] { not_null(runner, "runner")->runner.reset(seed); });
}

void lockstep_free_runner(lockstep_runner* runner) { delete runner; }

size_t lockstep_input_count(const lockstep_runner* runner) {
  return runner == nullptr ? 0 : runner->input_types.size();
}

const char* lockstep_input_name(const lockstep_runner* runner, size_t index) {
  return index < lockstep_input_count(runner) ? runner->runner.model().inputs[index].name.c_str() : nullptr;
}

const char* lockstep_input_type(const lockstep_runner* runner, size_t index) {
  return index < lockstep_input_count(runner) ? runner->input_types[index].c_str() : nullptr;
}

int lockstep_input_is_written(const lockstep_runner* runner, size_t index) {
  return runner != nullptr && std::ranges::count(runner->runner.written(), index) > 0 ? 1 : 0;
}

size_t lockstep_output_count(const lockstep_runner* runner) {
  return runner == nullptr ? 0 : runner->runner.model().outputs.size();
}

const char* lockstep_output_name(const lockstep_runner* runner, size_t index) {
  return index < lockstep_output_count(runner) ? runner->runner.model().outputs[index].c_str() : nullptr;
}

lockstep_status lockstep_run(lockstep_runner* runner, const lockstep_tensor* inputs, size_t count,
                             lockstep_outputs** outputs) {
  return guarded([&] {
    *not_null(outputs, "outputs") = nullptr;
    std::vector<Tensor> tensors;
    std::vector<StridedArray> originals;
    for (size_t index = 0; index < count; ++index) {
      const lockstep_tensor& input = not_null(inputs, "inputs")[index];
      // Borrowing copies elements that are not aligned.
      originals.push_back(StridedArray::of(tensors.emplace_back(borrow(input))));
      originals.back().address = reinterpret_cast<intptr_t>(input.data);
    }
    *outputs = new lockstep_outputs(not_null(runner, "runner")->runner.run(tensors, originals));
  });
}

lockstep_status lockstep_run_on_device(lockstep_runner* runner, const lockstep_tensor* inputs, size_t count,
                                       lockstep_outputs** outputs) {
  if (runner == nullptr || runner->runner.device().is_host()) return lockstep_run(runner, inputs, count, outputs);
  return guarded([&] {
    *not_null(outputs, "outputs") = nullptr;
    std::vector<Tensor> tensors;
    for (size_t index = 0; index < count; ++index) tensors.push_back(borrow(not_null(inputs, "inputs")[index], false));
    *outputs = new lockstep_outputs(runner->runner.run_on_device(tensors));
  });
}

const lockstep_tensor* lockstep_output(const lockstep_outputs* outputs, size_t index) {
  return outputs != nullptr && index < outputs->views.size() && outputs->tensors[index] ? &outputs->views[index]
                                                                                        : nullptr;
}

void lockstep_free_outputs(lockstep_outputs* outputs) { delete outputs; }

#include "ops/cpu/threads.h"

#include <omp.h>

#include <atomic>
#include <exception>
#include <vector>

namespace lockstep::cpu {
namespace {

/// About two microseconds of vector code, which is what starting and joining the threads takes.
constexpr int64_t kWorkPerTask = 8192;
constexpr int64_t kTasksPerThread = 8;

/// On a cache line of its own, so that taking a task disturbs no other thread.
struct alignas(64) Share {
  std::atomic<int64_t> taken = 0;
};

}  // namespace

int64_t Threads::tasks_for(int64_t work) const {
  const int64_t tasks = std::clamp<int64_t>(work / kWorkPerTask, 1, count_ * kTasksPerThread);
  return tasks < count_ ? tasks : tasks / count_ * count_;
}

void Threads::dispatch(int64_t tasks, const void* body, Invoke invoke) const {
  if (count_ == 1 || tasks <= 1) {
    for (int64_t task = 0; task < tasks; ++task) invoke(body, task, 0);
    return;
  }
  std::vector<Share> shares(count_);
  std::exception_ptr failure;
  int64_t failed_task = tasks;
#pragma omp parallel num_threads(count_)
  {
    const int thread = omp_get_thread_num();
    for (int offset = 0; offset < count_; ++offset) {
      const int owner = (thread + offset) % count_;
      const Range own = Range{0, tasks}.part(owner, count_);
      const auto take = [&] { return own.begin + shares[owner].taken.fetch_add(1, std::memory_order_relaxed); };
      for (int64_t task = take(); task < own.end; task = take()) {
        try {
          invoke(body, task, thread);
        } catch (...) {
          // The earliest task's error is the one that a single thread would have met.
#pragma omp critical(lockstep_task_failure)
          if (task < failed_task) {
            failed_task = task;
            failure = std::current_exception();
          }
        }
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace lockstep::cpu

#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

namespace lockstep::cpu {

constexpr int64_t divide_up(int64_t count, int64_t divisor) { return (count + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t count, int64_t multiple) { return divide_up(count, multiple) * multiple; }

/// The integers from `begin` up to, but without, `end`.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  /// One of `parts` pieces whose sizes differ by one at most.
  Range part(int64_t index, int64_t parts) const {
    const auto edge = [&](int64_t i) { return begin + i * (size() / parts) + std::min(i, size() % parts); };
    return {edge(index), edge(index + 1)};
  }
  /// One of the pieces of `length`, of which the last may be shorter.
  Range block(int64_t index, int64_t length) const {
    return {std::min(end, begin + index * length), std::min(end, begin + (index + 1) * length)};
  }
};

/// Spreads work over the calling thread and helpers, which start on first use and end with the last copy of this.
/// While one caller has the helpers, any other works alone. What a task throws is thrown again once all have ended.
class Threads {
 public:
  explicit Threads(int count);

  int count() const { return count_; }

  /// How many tasks to cut `work` into, counted in simple operations on one element: few enough to pay for
  /// their dispatch, and a multiple of the thread count.
  int64_t tasks_for(int64_t work) const;

  /// Calls `body(task, thread)` for each task. A thread starts on its own share, in order, so that it tends to
  /// read what it wrote in the last kernel; then it helps the others with theirs.
  template <typename Body>
  void run(int64_t tasks, const Body& body) const {
    dispatch(tasks, &body,
             [](const void* erased, int64_t task, int thread) { (*static_cast<const Body*>(erased))(task, thread); });
  }

  /// Calls `body(range, thread)` on pieces of `count` items, each of which takes `cost` simple operations.
  template <typename Body>
  void split(int64_t count, int64_t cost, const Body& body) const {
    const int64_t tasks = std::min(count, tasks_for(count * cost));
    run(tasks, [&](int64_t task, int thread) { body(Range{0, count}.part(task, tasks), thread); });
  }

 private:
  class Pool;
  using Invoke = void (*)(const void* body, int64_t task, int thread);

  void dispatch(int64_t tasks, const void* body, Invoke invoke) const;

  int count_;
  std::shared_ptr<Pool> pool_;
};

}  // namespace lockstep::cpu

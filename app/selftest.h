#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ops/device.h"

namespace lockstep {

struct SelftestOptions {
  std::shared_ptr<Device> device;
  /// All where empty.
  std::vector<std::string> ops;
  std::function<void(int done, int total, const std::string& step)> on_progress;
};

struct SelftestFailure {
  std::string op;
  /// The case's name.
  std::string name;
  std::string dtype;
  std::string message;
};

struct SelftestReport {
  std::string device;
  int64_t checks = 0;
  std::vector<SelftestFailure> failures;
};

/// Runs each op's cases in every dtype that the device declares for it: against the plain kernel, against the
/// values that the case expects, and in f64 against finite differences to second order. A declared dtype that
/// no case covers, or that has no kernel, is a failure.
SelftestReport selftest(const SelftestOptions& options);

}  // namespace lockstep

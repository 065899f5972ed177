#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "runtime/execution/session.h"

// What several jobs have in common.
namespace lockstep {

/// Called as each step of a long job starts.
using Progress = std::function<void(int done, int total, const std::string& step)>;

/// Where and how a native model runs.
struct RuntimeOptions {
  std::string device = "cpu";
  DeviceOptions device_options;
  std::vector<std::string> plugins;
  std::vector<std::string> disabled_passes;
  uint64_t seed = 0;
  RandomStream stream = RandomStream::Mt19937;
};

/// Loads the plug-ins and opens the device. Throws bad input where one of them, or a pass, does not exist.
SessionOptions open_runtime(const RuntimeOptions& options);

/// A model's file, and what the user says of its inputs.
struct ModelOptions {
  std::string path;
  std::string method = "forward";
  std::vector<std::string> torch_libraries;
  std::vector<std::string> input_specs;
  std::vector<std::string> input_files;
};

/// Throws bad input where a file in `outputs` cannot be written, or would replace one of `inputs` or another
/// of `outputs`. Empty names are passed over.
void check_destinations(const std::vector<std::string>& outputs, const std::vector<std::string>& inputs);
/// Throws bad input where two of them are one file.
void require_apart(const std::vector<std::string>& outputs);

/// Makes a folder for results unless it is there. Throws bad input where its parent is missing or it cannot be written.
void make_folder(const std::string& path);

}  // namespace lockstep

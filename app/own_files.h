#pragma once

#include <string>

// A file that the user did not name may replace only what Lockstep wrote there. It is known by its content, since
// results are often copied without the hidden records beside them.
namespace lockstep {

/// Each is true too where there is nothing to lose.
bool is_own_onnx(const std::string& path);
/// The page or the JSON that `convert` writes about one model.
bool is_own_model_report(const std::string& path);
/// The page, the JSON or the JUnit file of a batch, or the error that took its place.
bool is_own_batch_report(const std::string& path);

}  // namespace lockstep

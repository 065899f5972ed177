#pragma once

#include <string>
#include <vector>

// Models as `transformers` and `timm` save them: a folder, or "hf:NAME" on the Hugging Face Hub.
namespace lockstep {

struct Caller;
struct CheckedJob;

struct PretrainedOptions {
  /// "f32", "f16" or "bf16"; empty for the dtype that the model was saved in.
  std::string dtype;
  bool trust_remote_code = false;
};

bool is_hub_name(const std::string& path);
bool is_pretrained(const std::string& path);

/// Whether a folder holds a configuration and weights.
bool holds_pretrained(const std::string& folder);
/// The files in a folder that loading it may read, in order.
std::vector<std::string> pretrained_files(const std::string& folder);
/// Where its conversion goes by default, without an extension: beside the folder, or else in the current one.
std::string pretrained_stem(const std::string& path);

/// Starts a Python that loads and serves the job's model, `other`, or both, whichever are pretrained. With `converts`
/// the job's model is captured for its own conversion.
Caller load_pretrained(const CheckedJob& job, const std::string& other, bool converts);

}  // namespace lockstep

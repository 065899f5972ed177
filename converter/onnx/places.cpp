#include "converter/onnx/places.h"

#include <algorithm>
#include <string_view>
#include <vector>

namespace lockstep::onnx {
namespace {

constexpr std::string_view kDigits = "0123456789";

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos; text.remove_prefix(end + 1)) {
    parts.push_back(text.substr(0, end));
  }
  parts.push_back(text);
  return parts;
}

std::string_view metadata_of(const NodeRecord& node, const std::string& key) {
  const auto entry = node.metadata.find(key);
  return entry == node.metadata.end() ? std::string_view() : entry->second;
}

bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of(kDigits) == std::string_view::npos;
}

/// "net.py:41" from a line that has the file between `opening` and `closing`, and then the line's number. Empty
/// for another line, and for a frame inside PyTorch.
std::string frame_of(std::string_view line, std::string_view opening, std::string_view closing) {
  const size_t start = line.find(opening);
  const size_t end = line.rfind(closing);
  if (start == std::string_view::npos || end == std::string_view::npos || end < start + opening.size()) return {};
  std::string_view file = line.substr(start + opening.size(), end - start - opening.size());
  std::string_view number = line.substr(end + closing.size());
  number = number.substr(0, number.find_first_not_of(kDigits));
  if (number.empty() || file.find("/torch/") != std::string_view::npos ||
      file.find("\\torch\\") != std::string_view::npos) {
    return {};
  }
  file.remove_prefix(file.find_last_of("/\\") + 1);
  return format_text("{}:{}", file, number);
}

}  // namespace

ModulePaths::ModulePaths(const GraphRecord& graph) {
  for (const TensorRecord& tensor : graph.initializers)
    with_weights_.insert(tensor.name.substr(0, tensor.name.rfind('.')));
}

std::string ModulePaths::of(const NodeRecord& node) {
  // "['', 'layer1', 'layer1.0', 'layer1.0.conv1', 'conv2d']": the whole path of each module, then the node itself.
  const auto scopes = split(metadata_of(node, "pkg.torch.onnx.name_scopes"), '\'');
  if (scopes.size() > 1) return scopes.size() >= 5 ? std::string(scopes[scopes.size() - 4]) : std::string();

  // "/layer1/layer1.0/conv1/Conv": a module in a list or a sequence repeats the name of its container.
  std::vector<std::string_view> steps = split(node.name, '/');
  steps.pop_back();
  std::string path;
  size_t step_start = 0;
  for (const std::string_view step : steps) {
    if (step.empty()) continue;
    if (!path.empty() && !step.starts_with(path.substr(step_start) + ".")) {
      path += '.';
      step_start = path.size();
    }
    const std::string spelled = path.substr(0, step_start).append(step);
    path = without_call_number(spelled);
    seen_.insert(spelled);
  }
  return path;
}

std::string ModulePaths::without_call_number(const std::string& path) const {
  const size_t mark = path.rfind('_');
  if (mark == std::string::npos || !is_number(std::string_view(path).substr(mark + 1))) return path;
  const std::string first_call = path.substr(0, mark);
  return seen_.contains(first_call) && !with_weights_.contains(path) ? first_call : path;
}

std::string source_of(const NodeRecord& node) {
  // `torch.export` leaves Python's traceback, innermost frame last.
  auto traceback = split(metadata_of(node, "pkg.torch.onnx.stack_trace"), '\n');
  std::ranges::reverse(traceback);
  for (const std::string_view line : traceback) {
    if (std::string frame = frame_of(line, "File \"", "\", line "); !frame.empty()) return frame;
  }
  // The TorchScript exporter, when verbose, leaves lines of "net.py(41): forward", innermost frame first.
  for (const std::string_view line : split(node.doc, '\n')) {
    if (line.find(".py(") == std::string_view::npos) continue;
    if (std::string frame = frame_of(line, "", "("); !frame.empty()) return frame;
  }
  return node.description();
}

}  // namespace lockstep::onnx

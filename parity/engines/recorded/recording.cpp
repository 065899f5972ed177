#include "parity/engines/recorded/recording.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "core/files/file_kind.h"
#include "core/files/safetensors.h"
#include "core/files/tensor_file.h"
#include "parity/engines/recorded/keys.h"
#include "parity/trials/sides.h"

namespace lockstep {
namespace {

/// The metadata entry that counts the tensors, last in the file's order, that are no outputs.
constexpr const char* kIntermediates = "intermediates";

size_t stated_intermediates(const std::string& path) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return 0;
  const MappedFile file(path);
  if (identify_file(file) != FileKind::Safetensors) return 0;
  Metadata metadata = read_safetensors(file).metadata;
  return position_of_key(metadata[kIntermediates]).value_or(0);
}

/// Replaces each integer tensor that comes with "KEY.scale", and perhaps "KEY.zero_point", by its real values.
void dequantize(NamedTensors& tensors) {
  std::set<std::string> used;
  for (auto& [key, tensor] : tensors) {
    const Tensor scale = is_integer(tensor.dtype()) ? parity::find_tensor(tensors, key + ".scale") : Tensor();
    if (!scale) continue;
    const Tensor zero_point = parity::find_tensor(tensors, key + ".zero_point");
    if (scale.count() != 1 || (zero_point && zero_point.count() != 1))
      throw Error::bad_input("{} takes one scale and one zero point, but its scale is {}", key, scale);
    const double step = scale.reals().front();
    const double zero = zero_point ? zero_point.reals().front() : 0;
    std::vector<double> values = tensor.reals();
    for (double& value : values) value = (value - zero) * step;
    tensor = Tensor::from_reals(DType::F32, tensor.dims(), values);
    used.insert({key + ".scale", key + ".zero_point"});
  }
  std::erase_if(tensors, [&](const NamedTensor& named) { return used.contains(named.name); });
}

/// Moves the tensors that are none of `names` to the end, and counts them. A key such as "1" may be a module's path, so
/// it is a position only where no key has that output's name.
size_t set_intermediates_apart(NamedTensors& tensors, const std::vector<std::string>& names) {
  std::set<std::string> keys;
  for (const NamedTensor& named : tensors) keys.insert(named.name);
  return std::ranges::stable_partition(tensors,
                                       [&](const NamedTensor& named) {
                                         const size_t position = position_of_key(named.name).value_or(names.size());
                                         return std::ranges::count(names, named.name) > 0 ||
                                                (position < names.size() && !keys.contains(names[position]));
                                       })
      .size();
}

}  // namespace

Recording record_call(Instance& instance, std::vector<Tensor> inputs, uint64_t seed) {
  std::vector<std::pair<Intermediate, Tensor>> shown;
  DrawTape tape(seed);
  Recording recording{
      instance.call({std::move(inputs), tape, [&](const Intermediate& intermediate, const Tensor& value) {
                       shown.emplace_back(intermediate, value.clone());
                     }})};
  std::map<std::string, int> uses = {{"__metadata__", 1}};
  for (const NamedTensor& output : recording.result.outputs) uses[output.name] = 1;
  for (size_t i = 0; i < shown.size(); ++i) {
    const auto& [intermediate, value] = shown[i];
    const std::string key = keys_of(intermediate, i + 1 < shown.size() ? &shown[i + 1].first : nullptr).front();
    if (value.count() > 0) recording.intermediates.push_back({numbered_key(key, ++uses[key]), value});
  }
  return recording;
}

void write_recording(OutputFile& file, const Recording& recording) {
  NamedTensors tensors = recording.result.outputs;
  tensors.insert(tensors.end(), recording.intermediates.begin(), recording.intermediates.end());
  nlohmann::json order = nlohmann::json::array();
  for (const NamedTensor& named : tensors) order.push_back(named.name);
  const Metadata metadata = {{"order", order.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)},
                             {kIntermediates, to_string(recording.intermediates.size())}};
  lay_out_safetensors(tensors, metadata).write_to(file);
}

Recording read_recording(const GivenTensors& file, const EngineResult& like, bool is_dump) {
  NamedTensors wanted = like.outputs;
  wanted.insert(wanted.end(), like.gradients.begin(), like.gradients.end());
  std::vector<std::string> names;
  for (const NamedTensor& named : wanted) names.push_back(named.name);

  NamedTensors tensors = file.tensors;
  // What `run --grad` wrote serves for the outputs alone, too.
  std::erase_if(tensors, [&](const NamedTensor& named) {
    const bool is_gradient = named.name.starts_with("grad.") || named.name.starts_with("grad2.");
    return is_gradient && std::ranges::find(names, named.name) == names.end();
  });
  if (is_dump) dequantize(tensors);
  const size_t further =
      is_dump ? set_intermediates_apart(tensors, names) : std::min(stated_intermediates(file.path), tensors.size());
  Recording recording{.intermediates = {tensors.end() - static_cast<int64_t>(further), tensors.end()}};
  tensors.resize(tensors.size() - further);

  const std::vector<Tensor> matched = match_by_key(tensors, names, "output");
  for (size_t i = 0; i < wanted.size(); ++i) {
    NamedTensors& group = i < like.outputs.size() ? recording.result.outputs : recording.result.gradients;
    group.push_back({names[i], restore_complex(matched[i], wanted[i].tensor.dtype())});
  }
  return recording;
}

}  // namespace lockstep

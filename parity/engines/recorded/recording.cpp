#include "parity/engines/recorded/recording.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "core/files/file_kind.h"
#include "core/files/safetensors.h"
#include "core/files/tensor_file.h"
#include "core/tensors/strided.h"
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

/// A scale or zero point for each element of `tensor`. A vector goes along the one axis of its length, and anything of
/// the tensor's rank is broadcast.
std::vector<double> for_each_element(const Tensor& given, const std::string& key, const Tensor& tensor) {
  Dims dims = given.dims();
  if (given.count() == 1) {
    dims.assign(tensor.rank(), 1);
  } else if (given.rank() == 1 && std::ranges::count(tensor.dims(), given.count()) == 1) {
    dims = tensor.dims();
    std::ranges::replace_if(dims, [&](int64_t size) { return size != given.count(); }, 1);
  }
  if (!std::ranges::equal(dims, tensor.dims(), [](int64_t own, int64_t size) { return own == 1 || own == size; })) {
    throw Error::bad_input("{} is {}, which fits no single axis of {}", key, given, tensor)
        .add_line("Give it the tensor's rank, with a size of 1 on the other axes.");
  }
  Dims strides = dense_strides(dims);
  for (size_t axis = 0; axis < dims.size(); ++axis) strides[axis] *= dims[axis] == 1 ? 0 : 1;
  const std::vector<double> values = given.reals();
  std::vector<double> spread(tensor.count());
  copy_box(tensor.dims(), sizeof(double), values.data(), strides, spread.data(), dense_strides(tensor.dims()));
  return spread;
}

/// Replaces each integer tensor that comes with "KEY.scale", and perhaps "KEY.zero_point", by its real values.
void dequantize(NamedTensors& tensors) {
  std::set<std::string> used;
  for (auto& [key, tensor] : tensors) {
    const Tensor scale = is_integer(tensor.dtype()) ? parity::find_tensor(tensors, key + ".scale") : Tensor();
    if (!scale) continue;
    const Tensor zero_point = parity::find_tensor(tensors, key + ".zero_point");
    const std::vector<double> steps = for_each_element(scale, key + ".scale", tensor);
    const std::vector<double> zeros =
        zero_point ? for_each_element(zero_point, key + ".zero_point", tensor) : std::vector<double>(steps.size());
    std::vector<double> values = tensor.reals();
    for (size_t i = 0; i < values.size(); ++i) values[i] = (values[i] - zeros[i]) * steps[i];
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

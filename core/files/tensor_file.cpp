#include "core/files/tensor_file.h"

#include <algorithm>
#include <charconv>
#include <unordered_map>

#include "core/files/file_kind.h"
#include "core/files/numpy.h"
#include "core/files/safetensors.h"

namespace lockstep {
namespace {

std::string listing(const std::vector<std::string>& names) {
  constexpr size_t kShown = 12;
  if (names.empty()) return "none";
  if (names.size() <= kShown) return join(names, ", ");
  return format_text("{} and {} more", join(std::span(names).first(kShown), ", "), names.size() - kShown);
}

}  // namespace

NamedTensors read_tensor_file(const MappedFile& file) {
  switch (const FileKind kind = identify_file(file)) {
    case FileKind::Safetensors: return read_safetensors(file).tensors;
    case FileKind::Npy: return {{"0", read_npy(file.bytes(), file.path())}};
    case FileKind::Npz: return read_npz(ZipArchive(file));
    default:
      throw Error::bad_input("{} is {}, but tensors are expected here", file.path(), kind)
          .add_line("Save them as safetensors, .npz or .npy.");
  }
}

std::optional<size_t> position_of_key(std::string_view key) {
  if (key.starts_with("arr_")) key.remove_prefix(4);
  size_t position = 0;
  const auto [end, failure] = std::from_chars(key.data(), key.data() + key.size(), position);
  if (failure != std::errc() || end != key.data() + key.size()) return std::nullopt;
  return position;
}

std::vector<Tensor> match_by_key(const NamedTensors& tensors, const std::vector<std::string>& names,
                                 std::string_view noun) {
  std::unordered_map<std::string_view, size_t> places;
  for (size_t place = 0; place < names.size(); ++place) places.emplace(names[place], place);
  std::vector<std::string> keys;
  for (const NamedTensor& item : tensors) keys.push_back(item.name);
  const auto refuse = [&](const std::string& fault) {
    return Error::bad_input("{}", fault)
        .add_line(format_text("The model expects {}: {}.", count_of(std::ssize(names), noun), listing(names)))
        .add_line(format_text("Given: {}.", listing(keys)));
  };

  // Some exporters name values by numbers, so the keys are read as names only where that reading fits them all.
  const auto is_name = [&](const std::string& key) { return places.contains(key); };
  const auto is_position = [&](const std::string& key) {
    return position_of_key(key).value_or(names.size()) < names.size();
  };
  const bool by_position =
      !std::all_of(keys.begin(), keys.end(), is_name) && std::all_of(keys.begin(), keys.end(), is_position);

  std::vector<Tensor> matched(names.size());
  for (const auto& [key, tensor] : tensors) {
    if (!is_name(key) && !is_position(key)) throw refuse(format_text("the tensor {} belongs to no {}", key, noun));
    const size_t place = is_name(key) && !by_position ? places.at(key) : *position_of_key(key);
    if (matched[place]) throw refuse(format_text("the {} {} is given twice", noun, names[place]));
    matched[place] = tensor;
  }
  for (size_t place = 0; place < names.size(); ++place) {
    if (!matched[place]) throw refuse(format_text("the {} {} is missing", noun, names[place]));
  }
  return matched;
}

std::vector<Tensor> match_inputs(const NamedTensors& tensors, const std::vector<ModelInput>& inputs) {
  std::vector<std::string> names;
  for (const ModelInput& input : inputs) names.push_back(input.name);
  std::vector<Tensor> matched = match_by_key(tensors, names, "input");
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (matched[index].rank() == inputs[index].type.rank()) continue;
    matched[index] = restore_complex(matched[index], inputs[index].type.dtype);
  }
  return matched;
}

std::vector<Tensor> match_state(const NamedTensors& tensors, const std::vector<StateVariable>& variables) {
  std::vector<std::string> names;
  for (const StateVariable& variable : variables) names.push_back(variable.name);
  std::vector<Tensor> matched = match_by_key(tensors, names, "state variable");
  for (size_t index = 0; index < variables.size(); ++index) {
    const auto& [name, initial] = variables[index];
    const Tensor& tensor = matched[index] = restore_complex(matched[index], initial.dtype());
    if (tensor.dtype() != initial.dtype() || tensor.rank() != initial.rank()) {
      throw Error::bad_input("the state variable {} is given as {}, but the model saved it as {}", name, tensor,
                             initial);
    }
  }
  return matched;
}

Tensor restore_complex(const Tensor& tensor, DType wanted) {
  if (wanted != DType::C128 || tensor.dtype() != DType::F64 || tensor.rank() == 0 || tensor.dim(-1) != 2) return tensor;
  return Tensor(DType::C128, Dims(tensor.dims().begin(), tensor.dims().end() - 1), tensor.data(), tensor.owner());
}

}  // namespace lockstep

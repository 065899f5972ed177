#include "converter/export/example_inputs.h"

#include <algorithm>

#include "converter/pickle.h"
#include "core/files/tensor_file.h"

namespace lockstep::exported {
namespace {

/// The pickle is a pair of the positional and the keyword arguments: "0.1.ids" is `ids` in the second of the former.
std::string input_name(std::string_view path, const std::vector<std::string>& argument_names) {
  const std::string_view rest = path.substr(std::min<size_t>(2, path.size()));
  const std::string_view first = rest.substr(0, rest.find('.'));
  const std::optional<size_t> position = position_of_key(first);
  if (!path.starts_with("0.") || !position || *position >= argument_names.size()) return std::string(rest);
  return argument_names[*position] + std::string(rest.substr(first.size()));
}

bool fits(const Tensor& tensor, const TensorType& type) {
  const auto is_example = [](int64_t size, const Expr& stated) { return stated.example().value_or(-1).is(size); };
  return tensor.dtype() == type.dtype && std::ranges::equal(tensor.dims(), type.shape, is_example);
}

}  // namespace

NamedTensors read_example_inputs(const ZipArchive& archive, const std::string& model,
                                 const std::vector<std::string>& argument_names, const Program& program) {
  const ZipEntry* entry = archive.find(archive.root() + "data/sample_inputs/" + model + ".pt");
  if (entry == nullptr) entry = archive.find("serialized_example_inputs.pt");  // As PyTorch 2.7 keeps them.
  if (entry == nullptr) return {};
  const MappedFile inner(archive.path() + "/" + entry->name, std::string(archive.read(*entry).view));
  NamedTensors stored;
  try {
    stored = read_pickled_tensors(ZipArchive(inner), "data");
  } catch (const Error&) {
    // The entry may be empty, or hold the user's own classes. A conversion needs no example.
    return {};
  }
  NamedTensors examples;
  for (const auto& [path, tensor] : stored) {
    const auto input = std::ranges::find(program.stated_inputs, input_name(path, argument_names), &ModelInput::name);
    if (input == program.stated_inputs.end() || !fits(tensor, input->type)) return {};
    examples.push_back({input->name, tensor});
  }
  return examples;
}

}  // namespace lockstep::exported

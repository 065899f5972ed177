#include "core/files/safetensors.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/error.h"
#include "core/files/limits.h"
#include "core/files/little_endian.h"

namespace lockstep {
namespace {

using Json = nlohmann::json;

constexpr size_t kLengthBytes = 8;
constexpr int64_t kAlignment = 64;
constexpr const char* kMetadataKey = "__metadata__";
constexpr const char* kOrderKey = "order";

/// In the order of `DType`. The format has no c128.
constexpr std::array<std::string_view, 14> kDTypeNames = {"BOOL", "U8",  "U16", "U32",  "U64", "I8",  "I16",
                                                          "I32",  "I64", "F16", "BF16", "F32", "F64", "C64"};

DType dtype_named(const std::string& name) {
  const auto* found = std::find(kDTypeNames.begin(), kDTypeNames.end(), name);
  if (found == kDTypeNames.end()) throw Error::bad_input("the dtype {} is not one that Lockstep reads", name);
  return kAllDTypes[found - kDTypeNames.begin()];
}

Dims counts_in(const Json& list) {
  const auto is_count = [](const Json& item) { return item.is_number_unsigned() && item.get<int64_t>() >= 0; };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_count)) {
    throw Error::bad_input("the header is damaged: a size or an offset is negative, too large or no number");
  }
  return list.get<Dims>();
}

/// Every byte must belong to exactly one tensor, as the format says. So a checksum for each covers them all.
void require_no_gaps(std::vector<Dims> ranges, int64_t size) {
  std::sort(ranges.begin(), ranges.end());
  ranges.push_back({size, size});
  int64_t covered = 0;
  for (const Dims& range : ranges) {
    if (range[0] != covered) {
      throw Error::bad_input("the data is damaged: its tensors overlap or leave a gap at byte {}", covered);
    }
    covered = range[1];
  }
}

/// Other tools use `order` for their own ends, so one that is not a list of names is ignored.
void apply_order(Safetensors& contents) {
  const auto order = contents.metadata.find(kOrderKey);
  if (order == contents.metadata.end()) return;
  std::map<std::string, size_t> places;
  for (const Json& name : Json::parse(order->second, nullptr, /*allow_exceptions=*/false)) {
    if (name.is_string()) places.emplace(name.get<std::string>(), places.size());
  }
  const auto place_of = [&](const NamedTensor& item) {
    const auto found = places.find(item.name);
    return found == places.end() ? places.size() : found->second;
  };
  std::stable_sort(contents.tensors.begin(), contents.tensors.end(),
                   [&](const NamedTensor& a, const NamedTensor& b) { return place_of(a) < place_of(b); });
}

Safetensors parse_contents(std::string_view header_text, const SharedBytes& data) {
  Json header = Json::parse(header_text);
  if (!header.is_object()) throw Error::bad_input("the header is damaged: it is no JSON object");
  Safetensors contents;
  std::vector<Dims> ranges;
  for (auto& [name, entry] : header.get_ref<Json::object_t&>()) {
    if (name == kMetadataKey) {
      if (!entry.is_null()) contents.metadata = entry.get<Metadata>();
      continue;
    }
    const Dims& range = ranges.emplace_back(counts_in(entry.at("data_offsets")));
    if (range.size() != 2 || range[0] > range[1]) {
      throw Error::bad_input("the header is damaged: {} has the offsets {}", name, range);
    }
    const SharedBytes bytes = data.slice(range[0], range[1] - range[0]);
    const DType dtype = dtype_named(entry.at("dtype").get<std::string>());
    contents.tensors.push_back({name, bytes.as_tensor(dtype, counts_in(entry.at("shape")))});
  }
  require_no_gaps(std::move(ranges), std::ssize(data.view));
  apply_order(contents);
  return contents;
}

Tensor storable(const Tensor& tensor) {
  if (tensor.dtype() != DType::C128) return tensor;
  Dims dims = tensor.dims();
  dims.push_back(2);
  return Tensor(DType::F64, std::move(dims), tensor.data(), tensor.owner());
}

std::string dump(const Json& json) {
  try {
    return json.dump();
  } catch (const Json::type_error& error) {
    throw Error::bad_input("a name is not UTF-8, so no safetensors file can hold it: {}", error.what());
  }
}

}  // namespace

Safetensors read_safetensors(const MappedFile& file) {
  const std::string_view all = file.view();
  const uint64_t length = all.size() < kLengthBytes ? 0 : little_endian_at<uint64_t>(all, 0);
  if (length > kMaxHeaderBytes) {
    throw Error::bad_input("{} is damaged: a header of {} bytes exceeds the limit of {}", file.path(), length,
                           kMaxHeaderBytes);
  }
  const uint64_t data_start = kLengthBytes + length;
  if (data_start > all.size()) {
    throw Error::bad_input("{} is truncated: it ends after {} bytes, within its header", file.path(), all.size());
  }
  try {
    return parse_contents(all.substr(kLengthBytes, length), file.bytes().slice(data_start, all.size() - data_start));
  } catch (const Json::exception& error) {
    throw Error::bad_input("{}: the header is damaged: {}", file.path(), std::string_view(error.what()).substr(0, 200));
  } catch (const Error& error) {
    throw Error(error.code(), format_text("{}: {}", file.path(), error.what()));
  }
}

SafetensorsLayout lay_out_safetensors(const NamedTensors& tensors, const Metadata& metadata) {
  SafetensorsLayout layout;
  for (const auto& [name, tensor] : tensors) layout.tensors.push_back({name, storable(tensor)});
  // The format allows no padding between tensors. Those whose sizes keep the alignment longest go first.
  const auto alignment_kept = [](const NamedTensor& item) { return std::gcd(item.tensor.byte_size(), kAlignment); };
  std::stable_sort(layout.tensors.begin(), layout.tensors.end(),
                   [&](const NamedTensor& a, const NamedTensor& b) { return alignment_kept(a) > alignment_kept(b); });

  Json header = {{kMetadataKey, metadata}};
  int64_t offset = 0;
  for (const auto& [name, tensor] : layout.tensors) {
    if (header.contains(name)) throw Error::bad_input("a safetensors file cannot hold a second {}", name);
    header[name] = {{"dtype", kDTypeNames[static_cast<size_t>(tensor.dtype())]},
                    {"shape", tensor.dims()},
                    {"data_offsets", Dims{offset, offset + tensor.byte_size()}}};
    offset += tensor.byte_size();
  }
  std::string text = dump(header);
  text.append((kAlignment - (kLengthBytes + text.size()) % kAlignment) % kAlignment, ' ');
  const uint64_t length = text.size();
  if (length > kMaxHeaderBytes) {
    throw Error::bad_input("a header of {} bytes exceeds the limit of {}", length, kMaxHeaderBytes);
  }
  layout.header = std::string(reinterpret_cast<const char*>(&length), kLengthBytes) + text;
  return layout;
}

void SafetensorsLayout::write_to(OutputFile& file) const {
  file.write(header);
  for (const auto& [name, tensor] : tensors) file.write({tensor.data<char>(), static_cast<size_t>(tensor.byte_size())});
}

void write_safetensors(OutputFile& file, const NamedTensors& tensors, const NamedTensors& unlisted) {
  Json order = Json::array();
  for (const NamedTensor& item : tensors) order.push_back(item.name);
  NamedTensors all = tensors;
  all.insert(all.end(), unlisted.begin(), unlisted.end());
  lay_out_safetensors(all, {{kOrderKey, dump(order)}}).write_to(file);
}

void write_safetensors(const std::string& path, const NamedTensors& tensors) {
  OutputFile file(path);
  write_safetensors(file, tensors);
  file.commit();
}

}  // namespace lockstep

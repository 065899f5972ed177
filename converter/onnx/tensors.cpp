#include "converter/onnx/tensors.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <limits>

#include "mappings/onnx/element_types.h"

namespace lockstep::onnx {
namespace {

namespace fs = std::filesystem;

bool lies_within(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

uint64_t number_entry(const std::map<std::string, std::string>& entries, const std::string& key, uint64_t otherwise) {
  const auto entry = entries.find(key);
  if (entry == entries.end()) return otherwise;
  const std::string& text = entry->second;
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    throw Error::bad_input("the {} of external data must be a number of bytes, but it is '{}'", key, text);
  }
  return number;
}

/// The first element lies in the lowest bits.
Tensor unpack(std::string_view bytes, const PackedInteger& packed, const Dims& dims) {
  Tensor tensor(packed.widened, dims);
  const int64_t per_byte = 8 / packed.bits;
  const int span = 1 << packed.bits;
  const int64_t largest = packed.limits().largest;
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const int value = (static_cast<uint8_t>(bytes[i / per_byte]) >> (i % per_byte * packed.bits)) & (span - 1);
    tensor.data<int8_t>()[i] = static_cast<int8_t>(value > largest ? value - span : value);
  }
  return tensor;
}

}  // namespace

Tensor TensorLoader::load(const TensorRecord& record) {
  try {
    return record.sparse_values ? load_sparse(record) : load_dense(record);
  } catch (Error& error) {
    error.add_place(format_text("in the tensor '{}' of {}", record.name, path_.filename().string()));
    throw;
  }
}

Tensor TensorLoader::load_dense(const TensorRecord& record) {
  const auto packed = find_packed_integer(record.element_type);
  const DType dtype = packed ? packed->widened : dtype_from_code(record.element_type);
  const int64_t bits = packed ? packed->bits : 8 * size_of(dtype);
  const int64_t count = element_count(record.dims);
  if (count >= std::numeric_limits<int64_t>::max() / bits - 8) {
    throw Error::bad_input("a tensor of the sizes {} is too large", record.dims);
  }
  const uint64_t size = (count * bits + 7) / 8;
  const SharedBytes bytes = record.external ? external_bytes(*record.external, size) : record.bytes;
  if (bytes.view.size() != size) {
    throw Error::bad_input("the file is damaged: {}{} takes {} bytes, but there are {}",
                           element_type_name(record.element_type), record.dims, size, bytes.view.size());
  }
  if (size == 0) return Tensor::zeros(dtype, record.dims);
  return packed ? unpack(bytes.view, *packed, record.dims) : bytes.as_tensor(dtype, record.dims);
}

Tensor TensorLoader::load_sparse(const TensorRecord& record) {
  const Tensor values = load_dense(*record.sparse_values);
  const Tensor indices = load_dense(*record.sparse_indices);
  Tensor dense = Tensor::zeros(values.dtype(), record.dims);
  // Each value has either its position among all elements, or one coordinate an axis.
  const Dims axes = indices.rank() == 1 ? Dims{dense.count()} : record.dims;
  if (indices.dtype() != DType::I64 || indices.count() != values.count() * std::ssize(axes)) {
    throw Error::bad_input("a sparse tensor of the sizes {} has the values {}, but the indices {}", record.dims, values,
                           indices);
  }
  const int64_t width = size_of(values.dtype());
  const int64_t* coordinate = indices.data<int64_t>();
  for (int64_t i = 0; i < values.count(); ++i) {
    int64_t position = 0;
    for (const int64_t size : axes) {
      if (*coordinate < 0 || *coordinate >= size) {
        throw Error::bad_input("the index {} is out of range in a sparse tensor of the sizes {}", *coordinate,
                               record.dims);
      }
      position = position * size + *coordinate++;
    }
    std::memcpy(dense.data() + position * width, values.data() + i * width, width);
  }
  return dense;
}

SharedBytes TensorLoader::external_bytes(const std::map<std::string, std::string>& entries, uint64_t size) {
  const auto location = entries.find("location");
  if (location == entries.end()) throw Error::bad_input("external data has no location");
  const MappedFile& file = data_file(location->second);
  const uint64_t offset = number_entry(entries, "offset", 0);
  const uint64_t length = number_entry(entries, "length", size);
  if (offset > file.view().size() || length > file.view().size() - offset) {
    throw Error::bad_input("the external data {} is truncated: it has {} bytes, but a tensor takes {} from offset {}",
                           file.path(), file.view().size(), length, offset);
  }
  return file.bytes().slice(offset, length);
}

const MappedFile& TensorLoader::data_file(const std::string& location) {
  if (const auto known = data_files_.find(location); known != data_files_.end()) return known->second;
  return data_files_.emplace(location, MappedFile(locate(location))).first->second;
}

fs::path TensorLoader::locate(const std::string& location) const {
  const auto outside = [&] {
    return Error::bad_input("the external data '{}' lies outside the model's folder", location)
        .add_line("A model may only read files within its own folder. Move the data there and save the model again.");
  };
  const fs::path folder = path_.parent_path();
  const fs::path file = folder / location;
  if (fs::path(location).is_absolute() || !lies_within(file.lexically_normal(), folder.lexically_normal())) {
    throw outside();
  }
  std::error_code failure;
  const fs::path target = fs::canonical(file, failure);
  if (failure || !fs::is_regular_file(target, failure)) {
    throw Error::bad_input("the external data '{}' is missing from {}", location, folder.string())
        .add_line("The model keeps its weights in that file. Copy or download it too.");
  }
  // A model hub's cache links both the model and its data to files in another folder.
  if (!lies_within(target, fs::canonical(folder, failure)) &&
      !lies_within(target, fs::canonical(path_, failure).parent_path())) {
    throw outside();
  }
  return target;
}

}  // namespace lockstep::onnx

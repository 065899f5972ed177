#include "core/files/numpy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "core/error.h"
#include "core/files/little_endian.h"

namespace lockstep {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kExtension = ".npy";

/// In the order of `DType`. NumPy has no bfloat16.
constexpr std::array<std::string_view, 15> kTypeCodes = {"b1", "u1", "u2", "u4", "u8", "i1", "i2", "i4",
                                                         "i8", "f2", "",   "f4", "f8", "c8", "c16"};

Error damaged_header(std::string_view key) { return Error::bad_input("the header is damaged at '{}'", key); }

void skip(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(characters)));
}

/// The header is a Python dict with three fixed keys. Gives its text from the value of one of them on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t at = header.find(format_text("'{}'", key));
  if (at == header.npos) throw damaged_header(key);
  header.remove_prefix(at + key.size() + 2);
  skip(header, ": ");
  return header;
}

struct ElementType {
  DType dtype;
  bool big_endian;
};

ElementType parse_descr(std::string_view text) {
  if (text.starts_with('[')) throw Error::bad_input("it holds records; save each field as an array of its own");
  const size_t end = text.find('\'', 1);
  if (!text.starts_with('\'') || end == text.npos || end < 3 || std::string_view("<>|=").find(text[1]) == text.npos) {
    throw damaged_header("descr");
  }
  const std::string_view code = text.substr(2, end - 2);
  if (code == "O") throw Error::bad_input("it holds pickled Python objects, not numbers");
  const auto* found = std::find(kTypeCodes.begin(), kTypeCodes.end(), code);
  if (found == kTypeCodes.end()) throw Error::bad_input("the NumPy dtype {} is not one that Lockstep reads", code);
  return {kAllDTypes[found - kTypeCodes.begin()], text[1] == '>'};
}

bool parse_fortran_order(std::string_view text) {
  if (!text.starts_with("True") && !text.starts_with("False")) throw damaged_header("fortran_order");
  return text.starts_with("True");
}

Dims parse_shape(std::string_view text) {
  if (!text.starts_with('(')) throw damaged_header("shape");
  text.remove_prefix(1);
  Dims dims;
  // Python 2 wrote an L after each size.
  for (skip(text, " "); !text.starts_with(')'); skip(text, "L, ")) {
    const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), dims.emplace_back());
    if (failure != std::errc()) throw damaged_header("shape");
    text.remove_prefix(static_cast<size_t>(end - text.data()));
  }
  return dims;
}

Tensor with_bytes_swapped(const Tensor& tensor) {
  Tensor swapped = tensor.clone();
  const int64_t width = size_of(real_dtype(tensor.dtype()));
  for (int64_t at = 0; at < swapped.byte_size(); at += width) {
    std::reverse(swapped.data() + at, swapped.data() + at + width);
  }
  return swapped;
}

Tensor from_column_major(const Tensor& tensor) {
  Dims strides = dense_strides(Dims(tensor.dims().rbegin(), tensor.dims().rend()));
  std::reverse(strides.begin(), strides.end());
  return dense_copy(tensor.dtype(), tensor.dims(), strides, tensor.data());
}

Tensor parse_npy(const SharedBytes& bytes) {
  const std::string_view start = bytes.slice(0, 12).view;
  if (!start.starts_with(kMagic)) throw Error::bad_input("it is no NumPy array");
  const int version = static_cast<uint8_t>(start[kMagic.size()]);
  if (version < 1 || version > 3) throw Error::bad_input("it is damaged, or of an unknown version, {}", version);
  const uint64_t header_start = version == 1 ? 10 : 12;
  const uint64_t length = version == 1 ? little_endian_at<uint16_t>(start, 8) : little_endian_at<uint32_t>(start, 8);
  const std::string_view header = bytes.slice(header_start, length).view;

  const auto [dtype, big_endian] = parse_descr(value_of(header, "descr"));
  const bool column_major = parse_fortran_order(value_of(header, "fortran_order"));
  const SharedBytes data{bytes.view.substr(header_start + length), bytes.owner};
  Tensor tensor = data.as_tensor(dtype, parse_shape(value_of(header, "shape")));
  if (tensor.count() == 0) return tensor;
  if (big_endian) tensor = with_bytes_swapped(tensor);
  return column_major ? from_column_major(tensor) : tensor;
}

}  // namespace

Tensor read_npy(const SharedBytes& bytes, const std::string& name) {
  try {
    return parse_npy(bytes);
  } catch (const Error& error) {
    throw Error(error.code(), format_text("{}: {}", name, error.what()));
  }
}

NamedTensors read_npz(const ZipArchive& archive) {
  NamedTensors arrays;
  for (const ZipEntry& entry : archive.entries()) {
    std::string_view key = entry.name;
    if (key.ends_with(kExtension)) key.remove_suffix(kExtension.size());
    arrays.push_back({std::string(key), read_npy(archive.read(entry), format_text("{} in {}", key, archive.path()))});
  }
  return arrays;
}

}  // namespace lockstep

#include "writer/onnx_model.h"

#include <algorithm>

#include "core/tensors/strided.h"
#include "mappings/onnx/element_types.h"

namespace lockstep::writer {
namespace {

using Take = std::function<void(std::string_view)>;

void read_transposed(const Tensor& tensor, const Take& take) {
  constexpr int64_t kStripColumns = 64;
  constexpr int64_t kTileRows = 32;
  const int64_t rows = tensor.dim(0);
  const int64_t columns = tensor.dim(1);
  const int64_t bytes = size_of(tensor.dtype());
  std::string strip;
  for (int64_t column = 0; column < columns; column += kStripColumns) {
    const int64_t width = std::min(kStripColumns, columns - column);
    strip.resize(width * rows * bytes);
    for (int64_t row = 0; row < rows; row += kTileRows) {
      copy_box({width, std::min(kTileRows, rows - row)}, bytes, tensor.data() + (((row * columns) + column) * bytes),
               {1, columns}, strip.data() + (row * bytes), {rows, 1});
    }
    take(strip);
  }
}

/// The first of each two goes into the low bits.
std::string packed(const Tensor& tensor) {
  std::string bytes((tensor.count() + 1) / 2, '\0');
  for (int64_t i = 0; i < tensor.count(); ++i)
    bytes[i / 2] = static_cast<char>(bytes[i / 2] + ((tensor.data<uint8_t>()[i] % 16) * (i % 2 == 0 ? 1 : 16)));
  return bytes;
}

}  // namespace

Dims OnnxInitializer::dims() const {
  return change == Change::Transpose ? Dims{tensor.dim(1), tensor.dim(0)} : tensor.dims();
}

int64_t OnnxInitializer::element_type() const {
  if (change != Change::ToFourBits) return onnx::code_of(tensor.dtype());
  return is_unsigned(tensor.dtype()) ? kUint4 : kInt4;
}

int64_t OnnxInitializer::byte_size() const {
  return change == Change::ToFourBits ? (tensor.count() + 1) / 2 : tensor.byte_size();
}

void OnnxInitializer::read(const Take& take) const {
  if (change == Change::Transpose) return read_transposed(tensor, take);
  if (change == Change::ToFourBits) return take(packed(tensor));
  take({tensor.data<char>(), static_cast<size_t>(tensor.byte_size())});
}

}  // namespace lockstep::writer

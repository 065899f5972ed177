#include "writer/onnx_model.h"

#include <algorithm>

#include "core/tensors/strided.h"

namespace lockstep::writer {

void OnnxInitializer::read(const std::function<void(std::string_view)>& take) const {
  if (!is_transposed) return take({tensor.data<char>(), static_cast<size_t>(tensor.byte_size())});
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

}  // namespace lockstep::writer

#include "ops/cuda/tensor_map.h"

#include <array>

namespace lockstep::cuda {
namespace {

/// The driver lists axes from the last to the first, and leaves out the last one's stride.
struct Axes {
  std::vector<cuuint64_t> sizes;
  std::vector<cuuint64_t> byte_strides;

  Axes(const Dims& dims, const Dims& strides)
      : sizes(dims.rbegin(), dims.rend()), byte_strides(strides.rbegin() + 1, strides.rend()) {
    for (cuuint64_t& stride : byte_strides) stride *= sizeof(uint16_t);
  }
};

/// `arguments` are those between the strides and the layout in shared memory.
template <typename Encode, typename... Arguments>
CUtensorMap encode(const char* name, const void* data, const Axes& axes, PanelSize panel, Arguments... arguments) {
  static const auto kEncode = reinterpret_cast<Encode>(driver_function(name));
  const CUtensorMapSwizzle swizzle = panel.columns == 64   ? CU_TENSOR_MAP_SWIZZLE_128B
                                     : panel.columns == 32 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                           : CU_TENSOR_MAP_SWIZZLE_32B;
  CUtensorMap map{};
  const CUresult status =
      kEncode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, axes.sizes.size(), const_cast<void*>(data), axes.sizes.data(),
              axes.byte_strides.data(), arguments..., CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
              CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS) throw Error::internal("CUDA failed in {} with error {}", name, static_cast<int>(status));
  return map;
}

/// Where the last window starts, counted from the last element.
int64_t last_start(const ops::WindowAxis& axis) {
  return (axis.output - 1) * axis.stride - axis.before - axis.input + 1;
}

}  // namespace

CUtensorMap map_panels(const void* data, const Dims& dims, const Dims& strides, PanelSize panel) {
  const std::array<cuuint32_t, 5> box{static_cast<cuuint32_t>(panel.columns), static_cast<cuuint32_t>(panel.rows), 1, 1,
                                      1};
  const std::array<cuuint32_t, 5> steps{1, 1, 1, 1, 1};
  return encode<decltype(&cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled", data, {dims, strides}, panel, box.data(),
                                                   steps.data());
}

bool has_mappable_windows(const ops::WindowAxis& axis) {
  constexpr int64_t kLongestStride = 8;
  const auto is_small = [](int64_t offset) { return std::abs(offset) <= INT8_MAX; };
  return axis.input > 0 && axis.stride <= kLongestStride && is_small(axis.before) && is_small(last_start(axis)) &&
         is_small((axis.kernel - 1) * axis.dilation);
}

CUtensorMap map_windows(const void* image, const ops::ConvGeometry& geometry, PanelSize panel) {
  const auto& [depth, height, width] = geometry.axes;
  const Dims dims{geometry.batch, height.input, width.input, geometry.input_channels};
  const std::array first{static_cast<int>(-width.before), static_cast<int>(-height.before)};
  const std::array last{static_cast<int>(last_start(width)), static_cast<int>(last_start(height))};
  const std::array<cuuint32_t, 4> steps{1, static_cast<cuuint32_t>(width.stride),
                                        static_cast<cuuint32_t>(height.stride), 1};
  return encode<decltype(&cuTensorMapEncodeIm2col)>("cuTensorMapEncodeIm2col", image, {dims, dense_strides(dims)},
                                                    panel, first.data(), last.data(), panel.columns, panel.rows,
                                                    steps.data());
}

}  // namespace lockstep::cuda

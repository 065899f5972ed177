cmake_minimum_required(VERSION 3.25)
project(custom_ops LANGUAGES CXX)

find_package(lockstep REQUIRED)

# Lockstep's side, for --plugin.
add_library(custom_ops MODULE plugin.cpp tanh.cpp axis_sum.cpp)
target_link_libraries(custom_ops PRIVATE lockstep::tools)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  set_target_properties(custom_ops PROPERTIES CUDA_ARCHITECTURES 75 CUDA_STANDARD 20)
  target_sources(custom_ops PRIVATE axis_sum.cu)
  target_compile_definitions(custom_ops PRIVATE WITH_CUDA)
endif()

# PyTorch's side, for --torch-library and torch.ops.load_library.
find_package(Python REQUIRED)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
  OUTPUT_VARIABLE torch_package OUTPUT_STRIP_TRAILING_WHITESPACE)
find_path(TORCH_INCLUDE torch/library.h PATHS ${torch_package}/include REQUIRED)
find_library(TORCH_CPU torch_cpu PATHS ${torch_package}/lib REQUIRED)
find_library(TORCH_C10 c10 PATHS ${torch_package}/lib REQUIRED)

add_library(torch_twins MODULE torch_twins.cpp)
target_compile_features(torch_twins PRIVATE cxx_std_20)
target_include_directories(torch_twins SYSTEM PRIVATE ${TORCH_INCLUDE})
target_link_libraries(torch_twins PRIVATE ${TORCH_CPU} ${TORCH_C10})

# The `torch` module reads TorchScript and runs the reference.
#
# PyTorch's own package file needs the CUDA toolkit that PyTorch was built with, and changes global flags. Only its
# CPU libraries are used here, so they are found directly: on the prefix path, or inside Python's `torch` package.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
  OUTPUT_VARIABLE torch_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_path(LOCKSTEP_TORCH_INCLUDE torch/csrc/jit/api/module.h PATHS ${torch_package}/include)
find_library(LOCKSTEP_TORCH_CPU torch_cpu PATHS ${torch_package}/lib)
find_library(LOCKSTEP_TORCH_C10 c10 PATHS ${torch_package}/lib)
if(NOT LOCKSTEP_TORCH_INCLUDE OR NOT LOCKSTEP_TORCH_CPU OR NOT LOCKSTEP_TORCH_C10)
  message(STATUS "LibTorch was not found, so TorchScript and torch.export models are left out")
  return()
endif()

add_library(lockstep_libtorch INTERFACE)
target_include_directories(lockstep_libtorch SYSTEM INTERFACE
  ${LOCKSTEP_TORCH_INCLUDE} ${LOCKSTEP_TORCH_INCLUDE}/torch/csrc/api/include)
target_link_libraries(lockstep_libtorch INTERFACE ${LOCKSTEP_TORCH_CPU} ${LOCKSTEP_TORCH_C10})

lockstep_module(torch converter/torch/*.cpp parity/engines/libtorch/*.cpp)
# These files only hand work to LibTorch, and its headers take twice as long to compile when optimised.
target_compile_options(lockstep_torch PRIVATE -O0)
lockstep_precompile(lockstep_torch <torch/csrc/jit/api/module.h> <torch/csrc/jit/runtime/operator.h>)
target_link_libraries(lockstep_torch PRIVATE lockstep_tools lockstep_libtorch)

lockstep_module(torch_version converter/torch/version.cpp)
target_link_libraries(lockstep_torch_version PRIVATE lockstep lockstep_libtorch)

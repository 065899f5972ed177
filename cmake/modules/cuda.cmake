# The CUDA module: ops/cuda, and the .cu files of the op families.

find_program(LOCKSTEP_NVCC nvcc HINTS ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
if(SKBUILD AND NOT EXISTS /dev/nvidiactl AND NOT EXISTS /dev/dxg)
  set(wanted OFF)  # It is slow to compile, and pip builds for this machine, which has no card.
elseif(LOCKSTEP_NVCC OR CMAKE_CUDA_COMPILER)
  set(wanted ON)
else()
  set(wanted OFF)
endif()
option(LOCKSTEP_CUDA "Build the CUDA module" ${wanted})
if(NOT LOCKSTEP_CUDA)
  message(STATUS "Left out: the CUDA module, which needs nvcc and LOCKSTEP_CUDA=ON")
  return()
endif()

find_package(CUDAToolkit 12.0 QUIET)
find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
if(NOT TARGET CUDA::cublasLt OR NOT TARGET CUDA::cufft OR NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
  message(STATUS "Left out: the CUDA module, which needs CUDA Toolkit 12 or later with cuBLAS and cuFFT, and cuDNN")
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
if(NOT CMAKE_CUDA_HOST_COMPILER)
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
endif()
# Unless architectures are named: machine code for Ampere, Ada and Hopper, and PTX that the driver compiles for
# any other card from Turing on. Making all from one PTX takes half as long as a list in CMAKE_CUDA_ARCHITECTURES.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES OFF CACHE STRING "CUDA architectures; OFF for Lockstep's own choice")
endif()
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
enable_language(CUDA)

lockstep_module(cuda ops/cuda/*.cpp ops/*.cu)
# Contraction is off as it is on the host, so that both round alike; kernels ask for FMA by name.
# The host side of a kernel only launches it, and is not worth the time of optimising.
target_compile_options(lockstep_cuda PRIVATE
  ${LOCKSTEP_LIGHT_OPTIMIZATION}
  "$<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda;--expt-relaxed-constexpr;--fmad=false;-Xcompiler=-O0,-Wall>"
  "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${LOCKSTEP_WERROR}>>:--Werror=all-warnings>")
if(NOT CMAKE_CUDA_ARCHITECTURES)
  get_target_property(kernel_files lockstep_cuda SOURCES)
  list(FILTER kernel_files INCLUDE REGEX "\\.cu$")
  foreach(file IN LISTS kernel_files)
    # Turing lacks the instructions of these, and never runs them.
    if(file MATCHES "/tensor_cores\\.cu$")
      set(least compute_80)
    else()
      set(least compute_75)
    endif()
    set_property(SOURCE ${file} PROPERTY COMPILE_OPTIONS "--generate-code=arch=${least},code=[${least},sm_80,sm_90]")
  endforeach()
endif()
target_include_directories(lockstep_cuda SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
target_link_libraries(lockstep_cuda PRIVATE
  lockstep OpenMP::OpenMP_CXX CUDA::cudart CUDA::cublasLt CUDA::cufft ${CUDNN_LIBRARY})
set_target_properties(lockstep_cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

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
get_target_property(files lockstep_cuda SOURCES)

# The instructions in the hopper.cu files are those of one architecture, whichever others are named.
set(hopper_files ${files})
list(FILTER hopper_files INCLUDE REGEX "/hopper\\.cu$")
list(REMOVE_ITEM files ${hopper_files})
add_library(lockstep_cuda_hopper OBJECT ${hopper_files})
set_target_properties(lockstep_cuda_hopper PROPERTIES CUDA_ARCHITECTURES OFF)
target_compile_options(lockstep_cuda_hopper PRIVATE --generate-code=arch=compute_90a,code=sm_90a)
target_link_libraries(lockstep_cuda_hopper PRIVATE lockstep lockstep_conventions)
set_target_properties(lockstep_cuda PROPERTIES SOURCES "${files}")

# Contraction is off as it is on the host, so that both round alike; kernels ask for FMA by name.
# The host side of a kernel only launches it, and is not worth the time of optimising.
foreach(target lockstep_cuda lockstep_cuda_hopper)
  target_compile_options(${target} PRIVATE
    ${LOCKSTEP_LIGHT_OPTIMIZATION}
    "$<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda;--expt-relaxed-constexpr;--fmad=false;-Xcompiler=-O0,-Wall>"
    "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${LOCKSTEP_WERROR}>>:--Werror=all-warnings>")
endforeach()
if(NOT CMAKE_CUDA_ARCHITECTURES)
  list(FILTER files INCLUDE REGEX "\\.cu$")
  foreach(file IN LISTS files)
    if(file MATCHES "/tensor_cores\\.cu$")
      # Turing lacks the instructions of these, and never runs them.
      set(code "arch=compute_80,code=[compute_80,sm_80,sm_90]")
    elseif(file MATCHES "/(decoding/.*|indexing/.*|matrix_vector|rows|split)\\.cu$")
      # The kernels of a token are short, and gain from starting early, which takes Hopper's PTX.
      set(code "arch=compute_75,code=[compute_75,sm_80]" "arch=compute_90,code=[compute_90,sm_90]")
    else()
      set(code "arch=compute_75,code=[compute_75,sm_80,sm_90]")
    endif()
    list(TRANSFORM code PREPEND --generate-code=)
    set_property(SOURCE ${file} PROPERTY COMPILE_OPTIONS ${code})
  endforeach()
endif()
target_include_directories(lockstep_cuda SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
target_link_libraries(lockstep_cuda PRIVATE
  lockstep lockstep_cuda_hopper OpenMP::OpenMP_CXX CUDA::cudart CUDA::cublasLt CUDA::cufft ${CUDNN_LIBRARY})
set_target_properties(lockstep_cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

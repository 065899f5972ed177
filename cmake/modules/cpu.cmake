# The libraries behind the tuned CPU kernels. Without them the CPU device falls back on Eigen and plain loops.

file(GLOB vector_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/ops/cpu/simd_*.cpp)
find_package(hwy 1.2 CONFIG QUIET)
if(hwy_FOUND)
  target_link_libraries(lockstep PRIVATE hwy::hwy)
  set_property(SOURCE ${PROJECT_SOURCE_DIR}/ops/cpu/vector_kernels.cpp ${PROJECT_SOURCE_DIR}/ops/quantization/cpu_loops.cpp
    APPEND PROPERTY COMPILE_DEFINITIONS LOCKSTEP_HAS_HIGHWAY)
else()
  message(STATUS "Left out: the vectorised CPU kernels, which need Highway")
  set_property(SOURCE ${vector_sources} PROPERTY HEADER_FILE_ONLY ON)
endif()

find_package(dnnl 3 CONFIG QUIET)
if(dnnl_FOUND)
  lockstep_module(onednn ops/onednn/*.cpp)
  target_compile_options(lockstep_onednn PRIVATE ${LOCKSTEP_LIGHT_OPTIMIZATION})
  target_link_libraries(lockstep_onednn PRIVATE lockstep DNNL::dnnl OpenMP::OpenMP_CXX)
  set_target_properties(lockstep_onednn PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
else()
  message(STATUS "Left out: the oneDNN module, which needs oneDNN 3")
endif()

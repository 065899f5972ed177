# The libraries behind the tuned CPU kernels. Without them the CPU device falls back on Eigen and plain loops.

file(GLOB vector_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/ops/cpu/simd_*.cpp)
find_package(hwy 1.2 CONFIG QUIET)
if(hwy_FOUND)
  target_link_libraries(lockstep PRIVATE hwy::hwy)
  set_property(SOURCE ${PROJECT_SOURCE_DIR}/ops/cpu/vector_kernels.cpp APPEND PROPERTY COMPILE_DEFINITIONS
    LOCKSTEP_HAS_HIGHWAY)
else()
  message(STATUS "Highway was not found: the vectorised CPU kernels are left out")
  set_property(SOURCE ${vector_sources} PROPERTY HEADER_FILE_ONLY ON)
endif()

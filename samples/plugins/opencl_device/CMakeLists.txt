cmake_minimum_required(VERSION 3.25)
project(opencl_device LANGUAGES C CXX)

find_package(lockstep REQUIRED)
find_package(OpenCL 2.0 REQUIRED)

add_library(opencl_device MODULE device.cpp queue.cpp)
target_link_libraries(opencl_device PRIVATE lockstep::tools OpenCL::OpenCL)

cmake_minimum_required(VERSION 3.25)
project(softmax_port LANGUAGES CXX)

find_package(lockstep REQUIRED)

add_library(softmax_port MODULE engine.cpp)
target_link_libraries(softmax_port PRIVATE lockstep::tools)

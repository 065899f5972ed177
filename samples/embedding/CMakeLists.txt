# A project of its own, built against an installed Lockstep. docs/embedding.md has the commands.
cmake_minimum_required(VERSION 3.25)
project(lockstep_embedding LANGUAGES C CXX)

find_package(lockstep 0.1 REQUIRED)
find_package(Threads REQUIRED)

add_executable(build_model build_model.cpp)
add_executable(run_threads run_threads.cpp)
add_executable(run_model run_model.c)

target_link_libraries(build_model PRIVATE lockstep::lockstep)
target_link_libraries(run_threads PRIVATE lockstep::lockstep Threads::Threads)
target_link_libraries(run_model PRIVATE lockstep::lockstep)

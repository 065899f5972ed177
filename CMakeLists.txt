cmake_minimum_required(VERSION 3.25)
project(lockstep VERSION 0.1.0 LANGUAGES C CXX)

option(LOCKSTEP_BUILD_TESTS "Add the tests, as the target `tests`" OFF)
option(LOCKSTEP_CARRY_LIBRARIES "Fetch the libraries that Lockstep needs, and install them with it" OFF)
option(LOCKSTEP_WERROR "Treat compiler warnings as errors" OFF)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Conventions)
include(Dependencies)
include(Libraries)

# Modules are loaded on first use. Each is built where what it needs is found.
file(GLOB module_scripts CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/modules/*.cmake)
foreach(script IN LISTS module_scripts)
  include(${script})
endforeach()

include(Install)
get_property(cpu_modules GLOBAL PROPERTY LOCKSTEP_MODULES)
list(REMOVE_ITEM cpu_modules lockstep_cuda)
add_custom_target(without_cuda DEPENDS lockstep_cli ${cpu_modules})

if(LOCKSTEP_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(LOCKSTEP_BUILD_TESTS OR SKBUILD)
  add_subdirectory(python)
endif()

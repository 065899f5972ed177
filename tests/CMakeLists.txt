# One GoogleTest program for each folder here that has *_test.cpp files. support/ is linked into all.

find_package(GTest REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC EXCLUDE_FROM_ALL ${support_sources})
target_compile_options(test_support PUBLIC -O0)
target_link_libraries(test_support PUBLIC
  lockstep_conventions lockstep_tools GTest::gtest_main nlohmann_json::nlohmann_json)
if(TARGET lockstep_libtorch)
  target_sources(test_support PRIVATE support/torch/script_file.cpp)
  target_link_libraries(test_support PRIVATE lockstep_libtorch)
else()
  target_sources(test_support PRIVATE support/torch/no_script_file.cpp)
endif()

# The test programs share one precompiled header, which must be built with a program's flags.
add_executable(test_headers EXCLUDE_FROM_ALL support/native_models.cpp)
target_link_libraries(test_headers PRIVATE test_support)
lockstep_precompile(test_headers <gtest/gtest.h>)

get_property(modules GLOBAL PROPERTY LOCKSTEP_MODULES)
add_custom_target(tests DEPENDS lockstep_cli convert_each ${modules})

# fuzz/run.py builds these with a compiler of its own. Compiling them here keeps them from going stale.
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL fuzz/targets.cpp)
target_link_libraries(fuzz_targets PRIVATE test_support ZLIB::ZLIB)
add_dependencies(tests fuzz_targets)

file(GLOB folders CONFIGURE_DEPENDS LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} [a-z]*)
foreach(folder IN LISTS folders)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  if(sources)
    add_executable(${folder}_tests EXCLUDE_FROM_ALL ${sources})
    target_link_libraries(${folder}_tests PRIVATE test_support)
    target_precompile_headers(${folder}_tests REUSE_FROM test_headers)
    add_test(NAME ${folder} COMMAND ${folder}_tests --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    add_dependencies(tests ${folder}_tests)
  endif()
endforeach()

# liblockstep runs .lks files. liblockstep_tools converts and verifies. The program is a thin layer on both.

file(GLOB declarations CONFIGURE_DEPENDS ops/*/ops.yaml)
file(GLOB generator_inputs CONFIGURE_DEPENDS ops/*/cases*.yaml ops/generator/*.py)
set(generated_sources ops/declared.cpp ops/cases.cpp)
set(generated_others ops/formula_list.h ops.md)
foreach(declaration IN LISTS declarations)
  cmake_path(GET declaration PARENT_PATH folder)
  cmake_path(GET folder FILENAME family)
  list(APPEND generated_sources ops/${family}/ops.cpp)
  list(APPEND generated_others ops/${family}/ops.h ops/${family}/rules.h)
endforeach()
list(TRANSFORM generated_sources PREPEND ${LOCKSTEP_GENERATED}/)
list(TRANSFORM generated_others PREPEND ${LOCKSTEP_GENERATED}/)
add_custom_command(
  OUTPUT ${LOCKSTEP_GENERATED}/stamp
  BYPRODUCTS ${generated_sources} ${generated_others}
  COMMAND Python::Interpreter -B -m ops.generator ${LOCKSTEP_GENERATED}
  COMMAND ${CMAKE_COMMAND} -E touch ${LOCKSTEP_GENERATED}/stamp
  DEPENDS ${declarations} ${generator_inputs}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMENT "Generating the op set")
add_custom_target(generate DEPENDS ${LOCKSTEP_GENERATED}/stamp)

lockstep_sources(runtime_sources core ops runtime)
add_library(lockstep SHARED ${runtime_sources} ${generated_sources})
add_dependencies(lockstep generate)
target_include_directories(lockstep PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}> $<BUILD_INTERFACE:${LOCKSTEP_GENERATED}>)
target_compile_features(lockstep PUBLIC cxx_std_20)
target_link_libraries(lockstep PRIVATE
  lockstep_conventions nlohmann_json::nlohmann_json ZLIB::ZLIB Eigen3::Eigen OpenMP::OpenMP_CXX Threads::Threads
  fmt::fmt-header-only xxhash_headers ${CMAKE_DL_LIBS})
target_compile_options(lockstep PRIVATE ${LOCKSTEP_LIGHT_OPTIMIZATION})
lockstep_precompile(lockstep)
# It finds its own dependencies at run time. A linker with a sysroot, as conda's is, would look for them in vain.
target_link_options(lockstep INTERFACE LINKER:--allow-shlib-undefined)

set(kernel_sources ${runtime_sources})
list(FILTER kernel_sources INCLUDE REGEX "/ops/.*(cpu|plain)[^/]*(/[^/]*)?\\.cpp$|/core/(tensors/(element|convert|strided)|files/checksum)\\.cpp$")
lockstep_optimize_fully(${kernel_sources})
set_property(SOURCE core/version.cpp APPEND PROPERTY COMPILE_DEFINITIONS LOCKSTEP_VERSION="${PROJECT_VERSION}")

lockstep_sources(tool_sources mappings converter writer parity app)
add_library(lockstep_tools SHARED ${tool_sources})
target_compile_options(lockstep_tools PRIVATE ${LOCKSTEP_LIGHT_OPTIMIZATION})
lockstep_optimize_fully(parity/verdict/statistics.cpp parity/locate/own_errors.cpp)
lockstep_precompile(lockstep_tools <mappings/table.h>)
target_link_libraries(lockstep_tools
  PUBLIC lockstep
  PRIVATE lockstep_conventions nlohmann_json::nlohmann_json Threads::Threads)

lockstep_sources(cli_sources cli)
add_executable(lockstep_cli ${cli_sources})
set_target_properties(lockstep_cli PROPERTIES OUTPUT_NAME lockstep)
target_compile_options(lockstep_cli PRIVATE ${LOCKSTEP_LIGHT_OPTIMIZATION})
target_link_libraries(lockstep_cli PRIVATE
  lockstep_conventions lockstep_tools CLI11::CLI11 nlohmann_json::nlohmann_json)

add_executable(convert_each EXCLUDE_FROM_ALL tools/programs/convert_each.cpp)
target_link_libraries(convert_each PRIVATE lockstep_conventions lockstep_tools)

# How every target is compiled, and where its files come from and go.

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(LOCKSTEP_GENERATED ${PROJECT_BINARY_DIR}/generated)

# -Wmissing-declarations catches a kernel or a rule that ops.yaml does not declare. Contraction is off
# because it would round `a * b + c` differently from one machine to the next; kernels ask for FMA by name.
add_library(lockstep_conventions INTERFACE)
target_compile_options(lockstep_conventions INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wmissing-declarations;-Wno-missing-field-initializers>"
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-dangling-reference>"  # It takes any returned reference for one.
  "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-semantic-interposition>"
  "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${LOCKSTEP_WERROR}>>:-Werror>")
target_link_options(lockstep_conventions INTERFACE LINKER:--no-undefined LINKER:--as-needed)

# For code that only builds graphs or prints, which compiles much faster at this level.
set(LOCKSTEP_LIGHT_OPTIMIZATION "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<NOT:$<CONFIG:Debug>>>:-O1>")

# Parsing the standard headers is most of the time that a short file takes. lockstep_precompile(TARGET HEADER...)
# does that, and the same for the further headers, once for a target. No header goes by its full path, so that ccache
# serves every checkout.
function(lockstep_precompile target)
  set(standard algorithm array cmath complex filesystem functional map memory mutex optional set span string
    unordered_map variant vector)
  list(TRANSFORM standard REPLACE ".+" "<\\0>")
  target_precompile_headers(${target} PRIVATE ${standard} <core/graph/graph.h> ${ARGN})
endfunction()

# For the files with the hot loops. They are optimised in every build type, since they would otherwise be too slow
# to test a real model with.
function(lockstep_optimize_fully)
  set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS -O2)
  set_property(SOURCE ${ARGN} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
endfunction()

# The .cpp files under the folders, less those of the modules.
function(lockstep_sources result)
  list(TRANSFORM ARGN REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/\\1/*.cpp" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${patterns})
  list(FILTER files EXCLUDE REGEX "^(ops/cuda|ops/onednn|converter/torch|converter/onnx|writer/protobuf|parity/engines/libtorch|parity/engines/onnxruntime)/")
  list(TRANSFORM files PREPEND ${PROJECT_SOURCE_DIR}/)
  set(${result} ${files} PARENT_SCOPE)
endfunction()

# lockstep_module(NAME PATTERN...) builds liblockstep_NAME.so, which SharedLibrary::module(NAME) loads.
function(lockstep_module name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${patterns})
  add_library(lockstep_${name} MODULE ${files})
  target_link_libraries(lockstep_${name} PRIVATE lockstep_conventions)
  set_property(GLOBAL APPEND PROPERTY LOCKSTEP_MODULES lockstep_${name})
endfunction()

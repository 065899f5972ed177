# The Python package. A wheel needs it; any other build makes it only with the tests, as the target `python_package`.

find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(SKBUILD)
  find_package(nanobind CONFIG REQUIRED)
elseif(Python_Development.Module_FOUND)
  find_package(nanobind CONFIG QUIET)
endif()
if(NOT nanobind_FOUND)
  message(STATUS "Left out: the Python package, which needs nanobind and Python's headers")
  return()
endif()

nanobind_add_module(lockstep_python NB_SUPPRESS_WARNINGS native.cpp)
target_link_libraries(lockstep_python PRIVATE lockstep_tools)
set(package ${CMAKE_CURRENT_BINARY_DIR}/lockstep)
set_target_properties(lockstep_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
  INSTALL_RPATH "$ORIGIN/lib" INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)

if(SKBUILD)
  install(TARGETS lockstep_python LIBRARY DESTINATION .)
  return()
endif()

# The build folder gets the same layout as a wheel, made of links.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/lockstep lockstep/*.py lockstep/*.pyi)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/lockstep/${source} ${package}/${source} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${package}/lib SYMBOLIC)
add_custom_target(python_package DEPENDS lockstep_python lockstep_cli)
if(TARGET tests)
  add_dependencies(tests python_package)
endif()

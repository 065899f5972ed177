# For pip: fetches the libraries that Lockstep needs, builds against them, and installs them beside its own. So the
# result runs the LibTorch that it was built for, whichever PyTorch the user has.

set(fetched ${PROJECT_BINARY_DIR}/fetched)
message(STATUS "Fetching LibTorch, ONNX Runtime and the other libraries")
execute_process(
  COMMAND ${Python_EXECUTABLE} -B -m tools.wheel --compiler ${CMAKE_CXX_COMPILER} --prefix ${fetched}
          --libraries ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} --licenses ${PROJECT_BINARY_DIR}/licenses
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  OUTPUT_VARIABLE carried OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "The libraries could not be prepared, for the reason above. That needs Linux on x86-64 and access to "
    "conda-forge. To use libraries of your own, give pip -C cmake.define.LOCKSTEP_CARRY_LIBRARIES=OFF.")
endif()
install(PROGRAMS ${carried} DESTINATION lib)
install(DIRECTORY ${PROJECT_BINARY_DIR}/licenses DESTINATION share)

list(PREPEND CMAKE_PREFIX_PATH ${fetched})
foreach(package IN ITEMS hwy dnnl ONNX onnxruntime)
  set(CMAKE_REQUIRE_FIND_PACKAGE_${package} ON)
endforeach()
# This kind of search path comes before LD_LIBRARY_PATH, which often holds another LibTorch.
add_link_options(LINKER:--disable-new-dtags)

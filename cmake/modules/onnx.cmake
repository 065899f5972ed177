# The ONNX reader and serializer, and ONNX Runtime as an engine. The engine needs the reader to see inside a model.

find_package(ONNX 1.17 QUIET CONFIG)
if(NOT ONNX_FOUND)
  message(STATUS "libonnx was not found, so this build leaves out ONNX models and ONNX Runtime")
  return()
endif()
lockstep_module(onnx converter/onnx/*.cpp writer/protobuf/*.cpp)
target_compile_options(lockstep_onnx PRIVATE ${LOCKSTEP_LIGHT_OPTIMIZATION})
target_link_libraries(lockstep_onnx PRIVATE lockstep_tools ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)

find_package(onnxruntime QUIET CONFIG)
if(NOT onnxruntime_FOUND)
  message(STATUS "ONNX Runtime was not found, so this build verifies ONNX models only with --expect")
  return()
endif()
lockstep_module(onnxruntime parity/engines/onnxruntime/*.cpp)
target_compile_options(lockstep_onnxruntime PRIVATE ${LOCKSTEP_LIGHT_OPTIMIZATION})
target_link_libraries(lockstep_onnxruntime PRIVATE lockstep_tools onnxruntime::onnxruntime)

# Its own archives put the header at the top of the folder that they export, and conda's further down.
get_target_property(onnxruntime_folders onnxruntime::onnxruntime INTERFACE_INCLUDE_DIRECTORIES)
list(TRANSFORM onnxruntime_folders APPEND /core/session)
target_include_directories(lockstep_onnxruntime SYSTEM PRIVATE ${onnxruntime_folders})

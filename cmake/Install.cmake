# A tree that can be moved: the program, the libraries with their modules, the headers and a CMake package.

include(CMakePackageConfigHelpers)

target_include_directories(lockstep INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/include>
  $<INSTALL_INTERFACE:include> $<INSTALL_INTERFACE:include/lockstep>)

# Lockstep's own files find each other by relative paths. Those of other projects are carried beside them, or stay where
# the build found them. The build folder uses the same search path, because CMake would pad another with empty entries,
# which make the loader search the current folder.
get_property(modules GLOBAL PROPERTY LOCKSTEP_MODULES)
set_target_properties(lockstep lockstep_tools lockstep_cli ${modules} PROPERTIES
  INSTALL_RPATH "$ORIGIN/../lib" INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)

# A conda toolchain's linker looks for a library's own dependencies under its sysroot alone.
if(NOT LOCKSTEP_CARRY_LIBRARIES)
  list(GET ZLIB_LIBRARIES -1 zlib_file)
  cmake_path(GET zlib_file PARENT_PATH dependency_folder)
  target_link_options(lockstep INTERFACE "$<INSTALL_INTERFACE:LINKER:-rpath-link=${dependency_folder}>")
endif()

set_target_properties(lockstep_tools PROPERTIES EXPORT_NAME tools)
set_target_properties(lockstep_cli PROPERTIES EXPORT_NAME program)
install(TARGETS lockstep lockstep_tools lockstep_cli EXPORT lockstep RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
if(modules)
  install(TARGETS ${modules} LIBRARY DESTINATION lib)
endif()

# The public headers, and those that they include. Running a model takes lockstep.h or lockstep.hpp alone.
install(DIRECTORY runtime/include/lockstep DESTINATION include)
install(DIRECTORY ${LOCKSTEP_GENERATED}/ops DESTINATION include/lockstep FILES_MATCHING PATTERN ops.h)
set(pending runtime/include/lockstep/lockstep.hpp app/plugins.h mappings/plugin.h parity/engines/registry.h
  ops/build.h ops/gradient_rule.h ops/plain.h ops/registry.h ops/shape_rule.h)
set(seen)
while(pending)
  list(POP_FRONT pending header)
  # Those that are not in the checkout are generated.
  if(header IN_LIST seen OR NOT EXISTS ${PROJECT_SOURCE_DIR}/${header})
    continue()
  endif()
  list(APPEND seen ${header})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(STRINGS ${header} included REGEX "^#include \"")
  list(TRANSFORM included REPLACE "^#include \"([^\"]+)\".*" "\\1")
  list(APPEND pending ${included})
  if(NOT header MATCHES "^runtime/include/")
    cmake_path(GET header PARENT_PATH folder)
    install(FILES ${header} DESTINATION include/lockstep/${folder})
  endif()
endwhile()

set(package_folder lib/cmake/lockstep)
write_basic_package_version_file(lockstep-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT lockstep NAMESPACE lockstep:: FILE lockstep-config.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/lockstep-config-version.cmake DESTINATION ${package_folder})

function(lockstep_install_completion shell folder name)
  set(script ${PROJECT_BINARY_DIR}/completion.${shell})
  install(CODE "execute_process(COMMAND \"$<TARGET_FILE:lockstep_cli>\" completion ${shell}
                                OUTPUT_FILE \"${script}\" COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${script} DESTINATION share/${folder} RENAME ${name})
endfunction()

if(NOT CMAKE_CROSSCOMPILING)
  lockstep_install_completion(bash bash-completion/completions lockstep)
  lockstep_install_completion(zsh zsh/site-functions _lockstep)
  lockstep_install_completion(fish fish/vendor_completions.d lockstep.fish)
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 2.10 CONFIG REQUIRED)

# Debian's Python.h includes a header from /usr/include, where a compiler with its own sysroot does not look.
if(Python_INCLUDE_DIRS MATCHES "^/usr/include/")
  add_compile_options(-idirafter /usr/include)
endif()

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp native/*.h)
safecuda_check_includes(python SOURCES ${sources} USES target base ir emulator runtime driver report)
nanobind_add_module(safecuda_python NB_DOMAIN safecuda NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
target_link_libraries(safecuda_python PRIVATE safecuda_compiler)
target_compile_definitions(safecuda_python PRIVATE SAFECUDA_VERSION="${PROJECT_VERSION}")
add_dependencies(safecuda_products safecuda_python)

# With this folder of the build on PYTHONPATH, `import safecuda` runs the sources in place.
set(package ${CMAKE_CURRENT_BINARY_DIR}/safecuda)
set_target_properties(safecuda_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS safecuda/*.py safecuda/*.pyi safecuda/*.scu safecuda/py.typed)
foreach(file IN LISTS files)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS safecuda_python LIBRARY DESTINATION .)
  find_program(SAFECUDA_PATCHELF patchelf REQUIRED)
  # Notices come first, while the libraries still have the names by which they can be traced.
  foreach(step Notices Isolate)
    configure_file(cmake/${step}.cmake ${step}.cmake @ONLY)
    install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/${step}.cmake)
  endforeach()
endif()

include(${CMAKE_CURRENT_LIST_DIR}/Layers.cmake)

# Under CMAKE_UNITY_BUILD, the sources of one folder share their anonymous namespace.
function(safecuda_group_by_folder target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE group)
    string(MAKE_C_IDENTIFIER "${group}" group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# safecuda_component(NAME [FOLDERS folder...] [USES component...] [LINKS library...])
#
# Makes the library safecuda_NAME from every source under the given subfolders, or under the current folder.
# Sources that an earlier component holds are left to it. Including a header of any component outside USES stops
# the configuration, which keeps the data flowing one way.
function(safecuda_component name)
  cmake_parse_arguments(ARG "" "" "FOLDERS;USES;LINKS" ${ARGN})
  list(TRANSFORM ARG_FOLDERS APPEND /)
  set(patterns *.cpp *.h *.def)
  if(ARG_FOLDERS)
    list(TRANSFORM ARG_FOLDERS APPEND *.cpp OUTPUT_VARIABLE patterns)
    list(TRANSFORM ARG_FOLDERS APPEND *.h OUTPUT_VARIABLE headers)
    list(APPEND patterns ${headers})
  endif()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  get_property(taken GLOBAL PROPERTY SAFECUDA_SOURCES)
  list(REMOVE_ITEM sources ${taken} "")
  safecuda_check_includes(${name} SOURCES ${sources} USES ${ARG_USES})

  add_library(safecuda_${name} STATIC ${sources})
  safecuda_group_by_folder(safecuda_${name})
  set_target_properties(safecuda_${name} PROPERTIES LINKER_LANGUAGE CXX)
  list(TRANSFORM ARG_USES PREPEND safecuda_)
  target_link_libraries(safecuda_${name} PUBLIC safecuda_settings ${ARG_USES} PRIVATE ${ARG_LINKS})
endfunction()

# safecuda_unit_tests(NAME [USES component...] [LINKS library...])
#
# Makes one GoogleTest program from every source under the current folder, and registers it with CTest.
function(safecuda_unit_tests name)
  cmake_parse_arguments(ARG "" "" "USES;LINKS" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_tests ${sources})
  list(TRANSFORM ARG_USES PREPEND safecuda_)
  target_link_libraries(${name}_tests PRIVATE ${ARG_USES} ${ARG_LINKS} GTest::gtest_main)
  target_compile_definitions(${name}_tests PRIVATE SAFECUDA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_compile_options(${name}_tests PRIVATE -O0)
  gtest_discover_tests(${name}_tests TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST)
endfunction()

# safecuda_shared_library(TARGET NAME name EXPORTS version-script HOLDS component...)
#
# Makes the target safecuda_TARGET: libname.so, which holds those components whole.
function(safecuda_shared_library target)
  cmake_parse_arguments(ARG "" "NAME;EXPORTS" "HOLDS" ${ARGN})
  list(TRANSFORM ARG_HOLDS PREPEND safecuda_)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/${ARG_EXPORTS})
  # CMake wants a source of the library's own.
  file(CONFIGURE OUTPUT ${target}.cpp CONTENT "")
  add_library(safecuda_${target} SHARED ${CMAKE_CURRENT_BINARY_DIR}/${target}.cpp)
  set_target_properties(safecuda_${target} PROPERTIES OUTPUT_NAME ${ARG_NAME} LINK_DEPENDS ${exports})
  foreach(component IN LISTS ARG_HOLDS)
    set_property(TARGET safecuda_${target} PROPERTY LINK_LIBRARY_OVERRIDE_${component} WHOLE_ARCHIVE)
  endforeach()
  target_link_libraries(safecuda_${target} PRIVATE ${ARG_HOLDS} PUBLIC $<BUILD_INTERFACE:safecuda_settings>)
  target_link_options(safecuda_${target} PRIVATE LINKER:--version-script=${exports}
                      LINKER:--gc-sections,--no-undefined,-Bsymbolic-functions)
endfunction()

# safecuda_python_tests(NAME)
#
# Registers each test_*.py of the current folder with CTest, to run against the Python package in the build.
function(safecuda_python_tests suite)
  if(NOT SAFECUDA_PYTHON)
    return()
  endif()
  file(GLOB files CONFIGURE_DEPENDS test_*.py)
  foreach(file IN LISTS files)
    cmake_path(GET file STEM name)
    string(REPLACE test_ ${suite}/ name ${name})
    add_test(NAME ${name} COMMAND Python::Interpreter -m pytest -q ${file})
    # pytest exits with 5 where a whole file is skipped, for want of PyTorch or of a GPU.
    set_tests_properties(${name} PROPERTIES LABELS python SKIP_RETURN_CODE 5
                         ENVIRONMENT "${SAFECUDA_TEST_ENVIRONMENT};PYTHONPATH=${PROJECT_BINARY_DIR}/python")
  endforeach()
endfunction()

# safecuda_command_tests(NAME)
#
# Registers each test_*.py of the current folder with CTest, to run the commands in $SAFECUDA_BUILD/bin.
function(safecuda_command_tests suite)
  file(GLOB files CONFIGURE_DEPENDS test_*.py)
  foreach(file IN LISTS files)
    cmake_path(GET file STEM name)
    add_test(NAME ${suite}.${name} COMMAND Python::Interpreter -m pytest -q ${file})
    set_property(TEST ${suite}.${name} PROPERTY ENVIRONMENT ${SAFECUDA_TEST_ENVIRONMENT}
                                                            SAFECUDA_BUILD=${PROJECT_BINARY_DIR})
  endforeach()
endfunction()

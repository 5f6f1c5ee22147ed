cmake_minimum_required(VERSION 3.24)
if(SKBUILD)
  include(python/cmake/Prerequisites.cmake)
endif()
project(safecuda VERSION 0.1.0 LANGUAGES C CXX)

option(SAFECUDA_PYTHON "Build the Python package" ON)
option(SAFECUDA_TESTS "Build the tests" ON)
# Most of a source's time goes to its headers, so this makes building and linting three times as fast.
option(CMAKE_UNITY_BUILD "Compile the sources of each folder as one" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(cmake/Component.cmake)
find_package(fmt REQUIRED)

add_library(safecuda_settings INTERFACE)
target_include_directories(safecuda_settings INTERFACE ${PROJECT_SOURCE_DIR})
# A switch that leaves out an operation must not build: that is how a new one reaches the checker.
target_compile_options(safecuda_settings INTERFACE -Wall -Wextra -Werror=switch -Wno-missing-field-initializers
                                                   -fno-semantic-interposition)
target_link_libraries(safecuda_settings INTERFACE fmt::fmt)

add_subdirectory(target)
add_subdirectory(base)
add_subdirectory(ir)
add_subdirectory(frontend)
add_subdirectory(checker)
add_subdirectory(codegen)
add_subdirectory(emulator)
add_subdirectory(runtime)
add_subdirectory(driver)
add_subdirectory(report)
add_subdirectory(tools/cli)
add_subdirectory(tools/opt)

# All the code behind "this ir is safe". docs/safety.md names it too.
set(SAFECUDA_TRUSTED target base ir ir/verify checker/logic checker/logic/axioms checker/smt checker/trace checker/prove
                     checker/prove/clearing checker/prove/pipelines checker/prove/races checker/accept)
safecuda_check_closed(${SAFECUDA_TRUSTED})

# All that is installed, without the tests.
add_custom_target(safecuda_products)
add_dependencies(safecuda_products safecuda safecuda_launcher)
include(cmake/Install.cmake)

if(SAFECUDA_PYTHON)
  add_subdirectory(python)
endif()

safecuda_check_no_cycle()

if(SAFECUDA_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

find_package(GTest REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter)
include(GoogleTest)

# Tests leave the user's cache and the source tree alone.
set(SAFECUDA_TEST_ENVIRONMENT SAFECUDA_CACHE=off PYTHONDONTWRITEBYTECODE=1)

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

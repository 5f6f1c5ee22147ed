# Each fuzzer is compiled with the tests, so that it keeps up with the code. With clang, configuring with
#   -DSAFECUDA_FUZZ=ON -DCMAKE_CXX_FLAGS=-fsanitize=fuzzer-no-link,address,undefined
# links it to libFuzzer as build/bin/NAME.
option(SAFECUDA_FUZZ "Link the fuzzers to libFuzzer" OFF)

# safecuda_fuzzer(NAME [SOURCES file...] [USES component...])
function(safecuda_fuzzer name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  if(SAFECUDA_FUZZ)
    add_executable(${name} ${name}.cpp ${ARG_SOURCES})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name} OBJECT ${name}.cpp)
  endif()
  list(TRANSFORM ARG_USES PREPEND safecuda_)
  target_link_libraries(${name} PRIVATE ${ARG_USES})
endfunction()

safecuda_fuzzer(npy_fuzzer SOURCES ${PROJECT_SOURCE_DIR}/tools/cli/npy.cpp USES base)
safecuda_fuzzer(frontend_fuzzer USES frontend)

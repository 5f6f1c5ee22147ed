# The driver's header is needed to build. Its library is opened at run time.
find_path(SAFECUDA_CUDA_INCLUDE_DIR NAMES cudaTypedefs.h REQUIRED
          PATH_SUFFIXES targets/x86_64-linux/include targets/sbsa-linux/include
          PATHS ENV CUDA_HOME /usr/local/cuda/include)
find_package(Threads REQUIRED)

safecuda_component(runtime USES target base ir emulator LINKS ${CMAKE_DL_LIBS} Threads::Threads)
target_include_directories(safecuda_runtime SYSTEM PRIVATE ${SAFECUDA_CUDA_INCLUDE_DIR})
# It leaves a handler for `exit`, so a library that holds it must stay loaded.
target_link_options(safecuda_runtime INTERFACE LINKER:-z,nodelete)

# An archive's format is whatever these files say, so its version is their hash.
set(shared_formats ir/*.h ir/*.def base/diagnostic.h base/id.h base/span.h base/io/source.h target/hardware.h target/*.def)
list(TRANSFORM shared_formats PREPEND ${PROJECT_SOURCE_DIR}/)
file(GLOB_RECURSE format_files CONFIGURE_DEPENDS ${shared_formats} image/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${format_files})
foreach(file IN LISTS format_files)
  file(MD5 ${file} hash)
  string(MD5 format "${format}${hash}")
endforeach()
set_property(SOURCE image/archive.cpp APPEND PROPERTY COMPILE_DEFINITIONS SAFECUDA_FORMAT="${format}")
set_property(SOURCE image/archive.cpp c_api/c_api.cpp APPEND PROPERTY COMPILE_DEFINITIONS SAFECUDA_VERSION="${PROJECT_VERSION}")

safecuda_shared_library(launcher NAME safecuda_runtime EXPORTS exports.map HOLDS runtime emulator ir base target)
target_link_options(safecuda_launcher PRIVATE -static-libstdc++)

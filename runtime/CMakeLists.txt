# The driver's header is needed to build. Its library is opened at run time.
find_path(SAFECUDA_CUDA_INCLUDE_DIR NAMES cudaTypedefs.h REQUIRED
          PATH_SUFFIXES targets/x86_64-linux/include targets/sbsa-linux/include
          PATHS ENV CUDA_HOME /usr/local/cuda/include)
find_package(Threads REQUIRED)

safecuda_component(runtime USES base ir LINKS ${CMAKE_DL_LIBS} Threads::Threads)
target_include_directories(safecuda_runtime SYSTEM PRIVATE ${SAFECUDA_CUDA_INCLUDE_DIR})

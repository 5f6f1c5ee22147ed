# cmake -S . -B build -DCMAKE_PREFIX_PATH=WHERE_SAFECUDA_IS && cmake --build build && build/saxpy
cmake_minimum_required(VERSION 3.24)
project(saxpy LANGUAGES CXX)

find_package(safecuda REQUIRED)
safecuda_add_library(kernels saxpy.scu)

add_executable(saxpy main.cpp)
target_link_libraries(saxpy PRIVATE kernels)

# With the CUDA toolkit, `build/saxpy cuda` runs on a GPU.
find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND)
  target_compile_definitions(saxpy PRIVATE WITH_CUDA)
  target_link_libraries(saxpy PRIVATE CUDA::cudart_static)
endif()

# cmake -S . -B build -DCMAKE_PREFIX_PATH=WHERE_SAFECUDA_IS && cmake --build build && build/saxpy
cmake_minimum_required(VERSION 3.24)
project(saxpy LANGUAGES CXX)

find_package(safecuda REQUIRED)
safecuda_add_library(kernels saxpy.scu)

add_executable(saxpy main.cpp)
target_link_libraries(saxpy PRIVATE kernels)

option(WITH_CUDA "Let `saxpy cuda` run on a GPU" OFF)
if(WITH_CUDA)
  find_package(CUDAToolkit REQUIRED)
  target_compile_definitions(saxpy PRIVATE WITH_CUDA)
  target_link_libraries(saxpy PRIVATE CUDA::cuda_driver)
endif()

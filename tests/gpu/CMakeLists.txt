safecuda_unit_tests(gpu USES compiler LINKS ${CMAKE_DL_LIBS})
target_include_directories(gpu_tests SYSTEM PRIVATE ${SAFECUDA_CUDA_INCLUDE_DIR})

# It has the driver's name, so a program that links to it finds it when it opens the driver.
add_library(mock_cuda SHARED mock_cuda.cpp)
set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(mock_cuda SYSTEM PUBLIC ${SAFECUDA_CUDA_INCLUDE_DIR})
target_link_libraries(mock_cuda PRIVATE safecuda_settings)

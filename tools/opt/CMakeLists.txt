find_package(CLI11 REQUIRED)

# For work on the compiler, so it is not installed.
add_executable(safecuda-opt main.cpp)
target_link_libraries(safecuda-opt PRIVATE safecuda_compiler CLI11::CLI11)
# Little time is spent here, and CLI11 takes three times as long to compile with optimisation.
target_compile_options(safecuda-opt PRIVATE -O0)

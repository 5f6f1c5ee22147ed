find_package(CLI11 REQUIRED)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(soundness ${sources})
target_link_libraries(soundness PRIVATE safecuda_frontend safecuda_checker safecuda_codegen safecuda_runtime
                                        CLI11::CLI11)
target_compile_options(soundness PRIVATE -O0)
set_source_files_properties(inputs.cpp trial.cpp PROPERTIES COMPILE_OPTIONS -O1)

file(GLOB_RECURSE programs CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/cases/*.scu)
list(FILTER programs EXCLUDE REGEX "/tests/cases/extremes/")
list(APPEND programs ${PROJECT_SOURCE_DIR}/examples)
add_test(NAME soundness.generated COMMAND soundness generate --count 200 --least-accepted 0.33)
add_test(NAME soundness.pipelines COMMAND soundness generate --pipelines --count 60 --sizes 3 --least-accepted 0.33)
add_test(NAME soundness.mutated COMMAND soundness mutate ${programs} --count 100 --least-accepted 0.1)
add_test(NAME soundness.examples_in_errors COMMAND soundness files ${programs} --sizes 2 --examples
                                                   --least-replayed 15)

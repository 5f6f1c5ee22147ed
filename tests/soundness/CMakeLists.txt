find_package(CLI11 REQUIRED)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(soundness ${sources})
target_link_libraries(soundness PRIVATE safecuda_frontend safecuda_checker safecuda_codegen safecuda_runtime
                                        CLI11::CLI11)
# Unoptimised code here would also slow the compiler, since the linker keeps one copy of each inline function.
target_compile_options(soundness PRIVATE -O1)
safecuda_group_by_folder(soundness)
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

file(GLOB_RECURSE programs CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/cases/*.scu)
list(FILTER programs EXCLUDE REGEX "/tests/cases/extremes/")
list(APPEND programs ${PROJECT_SOURCE_DIR}/examples)
add_test(NAME soundness.generated COMMAND soundness generate --count 200 --audit 2 --least-accepted 0.33)
add_test(NAME soundness.tiles COMMAND soundness generate --tiles --count 60 --sizes 3 --audit 2 --least-accepted 0.33)
add_test(NAME soundness.pipelines COMMAND soundness generate --pipelines --count 60 --sizes 3 --audit 2
                                          --least-accepted 0.33)
add_test(NAME soundness.flat COMMAND soundness generate --flat --count 40 --sizes 3 --audit 2 --least-accepted 0.33)
add_test(NAME soundness.floats COMMAND soundness generate --floats --count 40 --sizes 3 --least-accepted 1)
add_test(NAME soundness.short COMMAND soundness generate --short --count 200 --sizes 3 --least-accepted 0.33)
add_test(NAME soundness.data COMMAND soundness generate --data --count 150 --sizes 3 --audit 2 --examples
                                     --least-accepted 0.33)
add_test(NAME soundness.every_axiom COMMAND soundness files ${CMAKE_CURRENT_SOURCE_DIR}/axioms/kernels --audit 1
                                            --every-axiom --least-accepted 1)
add_test(NAME soundness.latches COMMAND soundness generate --latches --count 100 --sizes 2 --audit 2 --examples
                                        --least-accepted 0.33)
add_test(NAME soundness.well_formed COMMAND soundness generate --form --count 4000)
add_test(NAME soundness.weakenings_match COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/weaken.py check)
add_test(NAME soundness.mutated COMMAND soundness mutate ${programs} --count 100 --least-accepted 0.1)
add_test(NAME soundness.examples_in_errors COMMAND soundness files ${programs} --sizes 2 --examples
                                                   --least-replayed 15)

# The mock driver runs nothing, so the comparison must object.
add_test(NAME soundness.gpu_is_compared COMMAND soundness generate --floats --gpu --count 2 --jobs 2)
set_tests_properties(soundness.gpu_is_compared PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=$<TARGET_FILE_DIR:mock_cuda>
                     PASS_REGULAR_EXPRESSION "2 kernels compared with a GPU.* 2 findings")

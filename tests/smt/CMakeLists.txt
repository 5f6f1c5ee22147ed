add_test(NAME smt.replayed COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/replay.py $<TARGET_FILE:safecuda>
                                   ${PROJECT_SOURCE_DIR}/examples ${PROJECT_SOURCE_DIR}/tests/cases/proofs
                                   ${PROJECT_SOURCE_DIR}/tests/cases/pipelines --sample 500)
safecuda_command_tests(smt)

add_test(NAME differential COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/differential.py
                                   $<TARGET_FILE:safecuda> --count 30)
set_property(TEST differential PROPERTY ENVIRONMENT ${SAFECUDA_TEST_ENVIRONMENT})

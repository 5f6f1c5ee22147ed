add_test(NAME tiles.operations COMMAND Python::Interpreter -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/test_operations.py)
set_property(TEST tiles.operations PROPERTY ENVIRONMENT ${SAFECUDA_TEST_ENVIRONMENT} SAFECUDA_BUILD=${PROJECT_BINARY_DIR})

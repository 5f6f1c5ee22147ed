safecuda_unit_tests(checker USES base ir frontend checker)
# Another test brings in the names of OpKind, which the proofs' headers use for their own types.
set_source_files_properties(shared_layout_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
safecuda_command_tests(checker)
list(JOIN SAFECUDA_TRUSTED , folders)
set_property(TEST checker.test_trusted APPEND PROPERTY ENVIRONMENT SAFECUDA_TRUSTED=${folders})

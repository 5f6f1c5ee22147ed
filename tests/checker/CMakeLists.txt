safecuda_unit_tests(checker USES base ir frontend checker)
safecuda_command_tests(checker)
list(JOIN SAFECUDA_TRUSTED , folders)
set_property(TEST checker.test_trusted APPEND PROPERTY ENVIRONMENT SAFECUDA_TRUSTED=${folders})

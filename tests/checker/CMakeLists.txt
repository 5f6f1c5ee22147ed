safecuda_unit_tests(checker USES base ir frontend checker)

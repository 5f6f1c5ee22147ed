safecuda_unit_tests(checker USES checker)

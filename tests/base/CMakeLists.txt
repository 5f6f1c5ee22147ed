safecuda_unit_tests(base USES base)

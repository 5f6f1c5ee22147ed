safecuda_unit_tests(removal USES driver)

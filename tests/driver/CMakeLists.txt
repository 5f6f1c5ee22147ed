safecuda_unit_tests(driver USES compiler)

safecuda_unit_tests(frontend USES frontend)

safecuda_unit_tests(emulator USES runtime LINKS GTest::gmock)

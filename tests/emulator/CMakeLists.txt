safecuda_unit_tests(emulator USES emulator LINKS GTest::gmock)

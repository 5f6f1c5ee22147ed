safecuda_unit_tests(ir USES ir)
safecuda_command_tests(ir)

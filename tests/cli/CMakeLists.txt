safecuda_command_tests(cli)

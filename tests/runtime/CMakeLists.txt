safecuda_unit_tests(runtime USES compiler LINKS mock_cuda)

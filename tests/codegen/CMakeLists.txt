find_program(SAFECUDA_PTXAS ptxas REQUIRED)

safecuda_unit_tests(codegen USES base ir frontend checker codegen)
target_compile_definitions(codegen_tests PRIVATE SAFECUDA_PTXAS="${SAFECUDA_PTXAS}")

file(GLOB_RECURSE cases CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} *.scu ${PROJECT_SOURCE_DIR}/examples/*.scu)
foreach(case IN LISTS cases)
  string(REGEX REPLACE "^tests/|\\.scu$" "" name ${case})
  add_test(NAME ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
           COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/run_cases.py $<TARGET_FILE:safecuda> ${case})
  set_tests_properties(${name} PROPERTIES LABELS cases ENVIRONMENT "${SAFECUDA_TEST_ENVIRONMENT}")
endforeach()

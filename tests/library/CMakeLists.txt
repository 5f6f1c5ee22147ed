if(NOT SAFECUDA_PYTHON)
  return()
endif()

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS files)
  cmake_path(GET file STEM name)
  string(REPLACE test_ library/ name ${name})
  add_test(NAME ${name} COMMAND Python::Interpreter -m pytest -q ${file})
  # pytest exits with 5 where a whole file is skipped, for want of a GPU.
  set_tests_properties(${name} PROPERTIES LABELS python SKIP_RETURN_CODE 5
                       ENVIRONMENT "${SAFECUDA_TEST_ENVIRONMENT};PYTHONPATH=${PROJECT_BINARY_DIR}/python")
endforeach()

# Found by its files, since Z3's own wheel, which serves where conda does not, has no CMake package.
find_path(Z3_INCLUDE_DIR z3++.h REQUIRED)
find_library(Z3_LIBRARY z3 REQUIRED)

# The trusted part. It cannot include or link the rest, which proposes barriers, words errors and adds checks.
safecuda_component(proof FOLDERS logic smt trace prove accept USES target base ir LINKS ${Z3_LIBRARY})
target_include_directories(safecuda_proof SYSTEM PRIVATE ${Z3_INCLUDE_DIR})

safecuda_component(checker USES target base ir proof)

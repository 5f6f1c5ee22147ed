# Found by its files, since Z3's own wheel, which serves where conda does not, has no CMake package.
find_path(Z3_INCLUDE_DIR z3++.h REQUIRED)
find_library(Z3_LIBRARY z3 REQUIRED)

safecuda_component(checker USES target base ir LINKS ${Z3_LIBRARY})
target_include_directories(safecuda_checker SYSTEM PRIVATE ${Z3_INCLUDE_DIR})

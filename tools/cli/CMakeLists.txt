find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# `explain` prints the pages of docs/errors, which become raw string literals here.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/errors/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
foreach(page IN LISTS pages)
  cmake_path(GET page STEM code)
  file(READ ${page} text)
  string(APPEND literals "Page{\"${code}\", R\"safecuda_page(${text})safecuda_page\"},\n")
endforeach()
file(CONFIGURE OUTPUT error_pages.inc CONTENT "@literals@" @ONLY)

file(GLOB sources CONFIGURE_DEPENDS *.cpp *.h ../*.h ../lsp/*.cpp ../lsp/*.h)
safecuda_check_includes(cli SOURCES ${sources} USES target base ir emulator runtime driver report)
add_executable(safecuda ${sources})
target_include_directories(safecuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(safecuda PRIVATE SAFECUDA_VERSION="${PROJECT_VERSION}")
target_link_libraries(safecuda PRIVATE safecuda_compiler CLI11::CLI11 nlohmann_json::nlohmann_json)
# Little time is spent in these, and CLI11 and the JSON library take three times as long to compile with optimisation.
set_source_files_properties(main.cpp ../lsp/server.cpp ../lsp/analysis.cpp PROPERTIES COMPILE_OPTIONS -O0)

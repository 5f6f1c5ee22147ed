find_package(nlohmann_json REQUIRED)
safecuda_component(report USES target base ir codegen emulator runtime driver LINKS nlohmann_json::nlohmann_json)

# The page's parts become raw string literals.
file(GLOB parts CONFIGURE_DEPENDS page/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${parts})
foreach(part IN LISTS parts)
  cmake_path(GET part FILENAME name)
  file(READ ${part} text)
  set(literal "R\"safecuda_page(${text})safecuda_page\"")
  file(CONFIGURE OUTPUT ${name}.inc CONTENT "@literal@\n" @ONLY)
endforeach()
# The scripts are one, in the order in which they use each other.
set(scripts dom source elements launch timeline fault main)
list(TRANSFORM scripts REPLACE ".+" "#include \"\\0.js.inc\"\n")
list(JOIN scripts "\"\\n\"\n" script)
file(CONFIGURE OUTPUT script.inc CONTENT "@script@" @ONLY)
target_include_directories(safecuda_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

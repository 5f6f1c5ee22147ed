safecuda_component(frontend USES target base ir)

# The standard library becomes a table of names and texts, made again whenever one of its files changes.
file(GLOB library_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/stdlib/*.scu)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${library_files})
set(library_table "")
foreach(path IN LISTS library_files)
  get_filename_component(name ${path} NAME)
  file(READ ${path} text)
  string(APPEND library_table "{\"${name}\", R\"scu(${text})scu\"},\n")
endforeach()
file(CONFIGURE OUTPUT library_files.inc CONTENT "@library_table@" @ONLY)
target_include_directories(safecuda_frontend PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

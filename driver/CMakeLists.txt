safecuda_component(driver USES target base ir frontend checker codegen emulator runtime)
# The cache tells one build of the compiler from another by this.
target_link_options(safecuda_driver INTERFACE LINKER:--build-id)

# The kernels that test facts are part of the compiler, as text.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS fact_kernels.scu)
file(READ fact_kernels.scu fact_kernels)
file(CONFIGURE OUTPUT fact_kernels.inc CONTENT "R\"scu(@fact_kernels@)scu\"\n" @ONLY)
target_include_directories(safecuda_driver PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

find_program(SAFECUDA_PTXAS ptxas DOC "Makes cubins, where no ptxas is on the PATH at run time")
set_source_files_properties(ptxas.cpp PROPERTIES COMPILE_DEFINITIONS SAFECUDA_PTXAS="${SAFECUDA_PTXAS}")

safecuda_shared_library(compiler NAME safecuda EXPORTS exports.map
                        HOLDS report driver frontend checker proof codegen runtime emulator ir base target)

include(${PROJECT_SOURCE_DIR}/cmake/Llvm.cmake)

safecuda_component(codegen USES target base ir LINKS safecuda_llvm)
set_source_files_properties(nvidia/ptx/libdevice.cpp PROPERTIES
                            COMPILE_DEFINITIONS SAFECUDA_LIBDEVICE="${SAFECUDA_LIBDEVICE}"
                            OBJECT_DEPENDS ${SAFECUDA_LIBDEVICE})

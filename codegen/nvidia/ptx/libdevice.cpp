#include "codegen/nvidia/ptx/ptx.h"

asm(".pushsection .rodata\n"
    ".balign 16\n"
    "safecuda_libdevice_begin: .incbin \"" SAFECUDA_LIBDEVICE
    "\"\n"
    "safecuda_libdevice_end:\n"
    ".popsection");

extern "C" __attribute__((visibility("hidden"))) const char safecuda_libdevice_begin[],
    safecuda_libdevice_end[];

namespace safecuda::codegen::emit {

std::string_view libdevice_bitcode() { return {safecuda_libdevice_begin, safecuda_libdevice_end}; }

}  // namespace safecuda::codegen::emit

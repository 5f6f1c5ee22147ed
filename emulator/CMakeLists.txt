safecuda_component(emulator USES target base ir)

safecuda_component(codegen USES base ir)

safecuda_component(ir USES base)

safecuda_component(ir USES target base)

safecuda_component(base)

safecuda_component(target)

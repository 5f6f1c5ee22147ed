safecuda_component(base USES target)

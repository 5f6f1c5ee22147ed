safecuda_component(runtime USES base ir)

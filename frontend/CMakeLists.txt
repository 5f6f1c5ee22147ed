safecuda_component(frontend USES base ir)

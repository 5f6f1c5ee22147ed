safecuda_component(checker USES base ir)

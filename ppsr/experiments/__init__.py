"""From what an experiment's users did to which variant is best."""

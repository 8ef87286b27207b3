"""Records from GBIF, and climate from CHELSA and WorldClim."""

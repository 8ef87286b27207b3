"""A table of many species in, a folder of models and maps out."""

"""Models made from models: ensembles, and surveys added to a model of records."""

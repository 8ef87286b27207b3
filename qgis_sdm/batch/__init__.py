"""Many species or many climates in one run, in a folder that resumes."""

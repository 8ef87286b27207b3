"""What every layer uses: errors, feedback, threads, staged outputs, and the record of a run."""

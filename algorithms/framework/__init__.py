"""What every algorithm shares: parameters, their values, and one run."""

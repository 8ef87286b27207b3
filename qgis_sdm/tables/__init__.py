"""From users' tables to points, and from results to tables."""

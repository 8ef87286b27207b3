"""The small maps and the areas of a report, gathered while a map is written or made from the background."""

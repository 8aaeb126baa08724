"""Plans: which items land together, in what order, and at which commits."""

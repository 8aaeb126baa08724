"""Task handoff: a snapshot of work to do, a receipt for it, and what deck makes of the two."""

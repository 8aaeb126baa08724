"""Task handoff. A task is a run whose procedure takes a snapshot and checks receipts."""

"""Rules for teams: several signatures on one change, and overrides."""

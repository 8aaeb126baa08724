"""`deck demo`: the real deck over a scratch repository, in which scripted agents work."""

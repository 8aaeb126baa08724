"""Weaves a plan into an umbrella. An agent's tools and the reviewer's deck both come here."""

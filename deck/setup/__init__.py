"""What the author of a policy can do: init, protect and doctor."""

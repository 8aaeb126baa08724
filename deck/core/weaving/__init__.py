"""A weave's records and rules: which gates an item has, and whom to set aside."""

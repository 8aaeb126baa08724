"""`deck stream`: the far end of a link. It acts as the account that ssh logged in to."""

"""Works out which commands a shell would run for a text, without running any."""

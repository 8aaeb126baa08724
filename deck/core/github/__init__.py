"""What deck knows about GitHub, as frozen records and pure rules. Their text is foreign."""

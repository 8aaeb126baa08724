"""What a reviewer can do. Nothing else signs with a reviewer's key or moves a protected ref."""

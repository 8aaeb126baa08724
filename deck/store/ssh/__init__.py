"""Sources on other hosts. Whatever comes from one is as untrusted as any workspace."""

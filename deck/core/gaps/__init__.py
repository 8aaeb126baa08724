"""The rules that find trust gaps."""

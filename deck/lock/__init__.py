"""The one rule that both the hook and the audit apply. Imports only PyYAML and the stdlib."""

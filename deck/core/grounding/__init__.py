"""Plans for debugging from evidence, and the rules that hold an agent to one."""

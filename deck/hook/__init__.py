"""The tool-call hook: early feedback for agents, never the lock.

It reads a call's text and runs none of it. A client starts it before every call, so a module that
an ordinary call loads imports neither `typing`, `dataclasses` nor `pathlib`, which between them
cost more than the interpreter's own start.
"""

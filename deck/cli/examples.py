"""The examples in each command's help. A test parses every one."""

EXAMPLES = {
    "": (
        ("demo", "try it on a scratch repository"),
        ("init", "write a starting policy for this project"),
        ("request fix-rounding", "ask for a merge, and start the gates"),
        ("~/widgets ~/gadgets", "review two workspaces on one deck"),
        ("build1:/srv/widgets", "review another host's, over SSH"),
    ),
    "demo": (("demo", "nothing of yours is touched"),),
    "init": (
        ("init", "be asked for what it needs"),
        ("init --reviewer me@example.com --key ~/.ssh/deck", "no questions"),
    ),
    "protect": (("protect /srv/git/widgets.git", "as the owner of that repository"),),
    "request": (
        ("request fix-rounding", "into the root branch"),
        ("request fix-rounding --claim test=pass --wait", "wait for the gates"),
    ),
    "status": (
        ("status --filter 'is:gap !repo:docs'", "the gaps outside one repository"),
        ("status --short", "one line, for tmux's status-right"),
    ),
    "show": (("show 7Q4M --json", "the run whose id ends so"),),
    "validate": (
        ("validate", "this project's files, and your config"),
        ("validate .deck/policy.yaml --strict", "one file"),
    ),
    "schema": (("schema policy", "for .deck/policy.yaml"), ("schema config", "for your config")),
    "plan": (("plan create fix-a fix-b", "then: deck plan analyze"),),
    "plan create": (
        ("plan create --requests", "every open request"),
        ("plan create --github --label ready --label hot", "with either label"),
    ),
    "plan analyze": (("plan analyze", "the plan that create wrote"),),
    "ground": (("ground start -k cache", "the plan for a fault in the cache"),),
    "ground start": (("ground start -k cache -p 'stale totals'", "with the symptom"),),
    "ground show-phases": (("ground show-phases -k cache", "in their order"),),
    "ground check-guardrail": (("ground check-guardrail -k cache -g ID", "an id from start"),),
    "audit": (("audit", "exits 1 on an alarm"), ("audit 9f3c2ab", "who approved this commit")),
    "doctor": (("doctor", "this workspace"), ("doctor build1:/srv/widgets", "another host's")),
    "verify": (("verify --watch build1:/srv/widgets", "as a service for that workspace"),),
    "prune": (
        ("prune --dry-run", "see what would go"),
        ("prune --older-than 7d", "keep one week"),
    ),
    "completion": (("completion bash", 'in ~/.bashrc: eval "$(deck completion bash)"'),),
    "stream": (("stream", "what `deck HOST:PATH` runs on HOST"),),
    "mcp": (("mcp", "the command to give an agent's client"),),
    "hook": (("hook claude", "the client runs it before each tool call"),),
}


def examples_of(prog: str) -> str:
    """`prog` is `deck`, or `deck` and a command."""
    examples = EXAMPLES.get(prog.partition(" ")[2], ())
    width = max((len(words) for words, _ in examples), default=0)
    lines = (f"  deck {words:<{width}}  # {why}\n" for words, why in examples)
    return f"examples:\n{''.join(lines)}" if examples else ""

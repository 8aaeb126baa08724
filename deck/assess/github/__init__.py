"""GitHub as a forge. A pull request is an ordinary request, whose head comes from GitHub.

forge, ledger, intents    what was last read, and the merges that were sent
unruled                   stands in for a policy where the repository has none
matching                  the audit: commits against stored approvals
shadows, judging          a run for each pull request, and its assessment
publishing                pushes a request's branch, and opens its pull request
"""

"""Talks to GitHub. Every call may block, so make it in a worker.

client.connect(repo)     reads, as frozen records; `.uncached()` before a merge
poller.Poller(client)    keeps the open pull requests current, within the rate limits
pulls                    opens a pull request, marks it ready, asks for changes
merging                  approves and merges: for `deck.review` alone
outcomes.settle(...)     finds out what became of a merge, by reading
"""

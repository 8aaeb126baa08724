version: 1
target: main
sources:
  - query: "is:open"
selectors:
  include_labels: [ready, "stack:*"]
  exclude_labels: [WIP]

version: 1
id: merge-request
description: Ask a reviewer to merge a branch. `deck request` and `request_merge` start this.
params:
  branch:
    description: The local branch to merge.
    schema: {type: string, format: branch}
  into:
    description: The protected branch to merge it into. By default, the root branch.
    optional: true
states:
  review:
    description: deck runs the gates on the merged tree, and a reviewer reads the diff and signs.
    context: [changed_files, failing_tests]
    merge: true
    next: merged
  merged:
    end: completed

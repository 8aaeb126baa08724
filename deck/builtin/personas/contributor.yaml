version: 1
mode: contributor
description: Brings a finished branch to a reviewer.
procedures: [merge-request]

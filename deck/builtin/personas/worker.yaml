version: 1
mode: worker
description: Carries out one bounded packet of work, and reports on it.
procedures: [implementation, task-handoff]
constraints:
  - Stay inside the packet. If it is too narrow, ask; never widen it yourself.
  - Report only checks that you ran.

version: 1
sources:
  - /srv/widgets
  - build1:/srv/gadgets
key: /srv/reviewer
notifications: [bell, osc9]
keys:
  merge: M
filters:
  ready: is:merge -is:draft
maxParallelGates: 3

version: 1
id: ship
params:
  name: What to call it.
states:
  check:
    gates: all
    next: draft
  draft:
    actions:
      write:
        prompt: Write the notes for {params.name}.
        schema:
          type: object
          required:
          - notes
          properties:
            notes:
              type: string
        artifact: notes.md
        next: sign_off
  sign_off:
    human: Ship it?
    actions:
      approve: shipped
      revise: draft
  shipped:
    end: completed

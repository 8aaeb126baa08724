version: 1
protected:
- main
reviewers:
  reviewer@example.com: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAICSarQUZMwUGu87GC2amHve0tUtcx87hWi+2INaknth3
  second@example.com: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAICyrOYcqkajS/D8ESDLoiLh90xCuaGhseAvje0J2g/Cf
  third@example.com: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIEUmQXjvjgiFziy3ixldqcn+ULFCBpohiR0FphFkudgi
gates:
  test:
    run: '! grep -rn BU[G] --include=''*.txt'' .'
overrides:
  gates: test
verifiers:
  reviewer@example.com: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAINUo/ephtJW6992bfJIDGuJ+ze9poPST7r/rkwGrWBEG
approvals:
- paths:
  - billing/
  - .deck/
  count: 2

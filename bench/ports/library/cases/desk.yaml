program: ../main.py
model: {trim: true}
runs:
  - {name: lend, args: [lend, Emma, Ada]}
  - {name: unknown, args: [lend, Beowulf, Ada]}
  - {name: fine, args: [fine, "30", Bo]}
  - {name: small fine, args: [fine, "3", Bo]}

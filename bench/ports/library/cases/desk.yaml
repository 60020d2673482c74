program: ../main.py
model: {trim: true}
# As in a captured case, the program gets no variable of the model's but its key.
env: {OPENAI_API_KEY: "[redacted:OPENAI_API_KEY]"}
unset: [OPENAI_*]
runs:
  - {name: lend, args: [lend, Emma, Ada]}
  - {name: unknown, args: [lend, Beowulf, Ada]}
  - {name: fine, args: [fine, "30", Bo]}
  - {name: small fine, args: [fine, "3", Bo]}

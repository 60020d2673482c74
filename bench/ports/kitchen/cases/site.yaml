program: ../app.py
model: {trim: true}
# As in a captured case, the program gets no variable of the model's but its key.
env: {OPENAI_API_KEY: "[redacted:OPENAI_API_KEY]"}
unset: [OPENAI_*]
visits:
  - {get: "/recipes/soup?guests=5"}
  - {get: /recipes/cake}
  - {post: /shopping, json: {item: leek}}
  - {post: /shopping, json: {item: flour, shop: the mill}}
runs: [{name: dinner}]

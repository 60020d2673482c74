program: ../app.py
model: {trim: true}
visits:
  - {get: "/recipes/soup?guests=5"}
  - {get: /recipes/cake}
  - {post: /shopping, json: {item: leek}}
  - {post: /shopping, json: {item: flour, shop: the mill}}
runs: [{name: dinner}]

# The old SDK takes an operation's parameters in groups, which 1.36.0 drops without a word.
# `plandiff migrate --preserve` wrote flow.py, which passes them by name. Take `flow` out to see.
plan: |
  <plan>
    <function.Pets-listPets query_params='{"kind": "cat"}'/>
    <function.Pets-reservePet path_params='{"petId": "7"}' request_body='{"customer": "$NAME", "days": 2}'/>
  </plan>
plugins:
  Pets: {openapi: pets.openapi.yaml}
flow: flow.py:run
network: replay
http:
  - {match: "GET .*/pets", json: [{id: 7, name: Miso}]}
  - {match: "POST .*/pets/7/reservations", status: 201, body: reserved}
runs:
  - name: a cat
    arguments: {NAME: Contoso}
    expect: {result: reserved, steps: 2}

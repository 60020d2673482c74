# Captured program 6b4fdad301. Keep this line, and `plandiff capture` adds new runs here.
web: ../server.py:app
network: replay
model:
  name: m
runs:
  - name: greet (6ccd64be13)
    visits:
      - post: "/greet"
        form:
          name: Ada
      - post: "/greet"
        form:
          name: Ada
    env:
      OPENAI_API_KEY: null
    clock: "2026-12-29T06:03:27+00:00"
    expect:
      status: completed
      result: |
        200 {"text":"Hello!","visits":1}
        200 {"text":"Hello!","visits":2}
      steps: 2

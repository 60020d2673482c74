# Captured program 18cd4ff090. Keep this line, and `plandiff capture` adds new runs here.
program: ../book.ipynb
network: replay
model:
  name: m
runs:
  - name: Ada (05813ed1a6)
    stdin: |
      Ada
    env:
      OPENAI_API_KEY: null
    clock: "2026-12-29T06:03:16+00:00"
    expect:
      status: completed
      result: |
        tea
        Name: Ada
        Hello!
      steps: 1

# Captured program 3984c0af9b. Keep this line, and `plandiff capture` adds new runs here.
program: ../script.py
network: replay
model:
  name: m
runs:
  - name: Ada (19f8f2f027)
    stdin: |
      Ada
    env:
      OPENAI_API_KEY: null
      SHOP_TOKEN: "[redacted:SHOP_TOKEN]"
      SHOP_URL: "http://127.0.0.1:34387"
    clock: "2026-12-29T06:03:05+00:00"
    expect:
      status: completed
      result: |
        Name: Hello! 2026-12-29
        1
        True
      steps: 1

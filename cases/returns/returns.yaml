# A whole program, before and after its port. Its output, prompt, request and ledger are compared.
program: {old: old.py, modern: ported.py}
plan: |
  <plan>
    <function.Desk-refund percent="90"/>
    <function.Desk-pay/>
    <function.Writer-note/>
  </plan>
env: {TILL_URL: "https://till.example"}
network: replay
http:
  - {match: "POST .*/refunds", json: {receipt: R-7}}
runs:
  - {name: a kettle, args: [kettle], stdin: "Zoë\n", expect: {steps: 3}}
  - {name: a teapot, args: [teapot], stdin: "Ada\n"}
  - {name: not sold here, args: [toaster], stdin: "Ada\n"}

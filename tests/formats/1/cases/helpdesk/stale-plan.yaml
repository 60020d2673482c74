# The app recalls a cached plan that calls a retired function, and retries it unchanged for ever.
# The modern flow checks the plan's version, and gives up after three tries.
flow:
  old: helpdesk.legacy:run_cached_plan
  modern: helpdesk.flows:run_cached_plan
plugins:
  Tickets: {use: "helpdesk.tickets:Tickets", with: {prefix: HD}}
memory:
  plugin: Memory
  records:
    - id: escalate
      collection: plans
      text: <plan version="1"><function.Tickets-escalate/></plan>
runs:
  - name: retired function
    arguments: {input: escalate tickets, customer: Contoso}
    expect: {status: timeout}

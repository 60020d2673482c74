# A hand-written flow that retries, where the old plan went on without a ticket.
plan: <plan><function.Tickets-open/><function.Mail-page/></plan>
flow: helpdesk.flows:open_and_page
plugins:
  Tickets: {use: "helpdesk.tickets:Tickets", with: {prefix: HD}}
  Mail: helpdesk.mail:make_mail
stubs:
  Mail-page: {returns: paged}
arguments: {input: outage, customer: Contoso}
runs:
  - name: pages the engineer
    expect: {result: paged, steps: 2}
  - name: database is busy twice
    faults: [{function: Tickets-open, raise: TimeoutError, times: 2}]
    expect: {failed_steps: [1]}

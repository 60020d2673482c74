# A customer writes in: classify the message, open a ticket and queue an answer.
plan: |
  <plan>
    <function.Triage-topic/>
    <function.Tickets-open/>
    <function.Hours-promise hours="4"/>
    <function.Writer-answer/>
    <function.Mail-queue/>
  </plan>
kernel: helpdesk.app:build_kernel
plugins:
  Writer: prompts/Writer
  Triage: {use: "helpdesk.triage:Triage", with: {kernel: $kernel}}
  Tickets: {use: "helpdesk.tickets:Tickets", with: {prefix: HD}}
  Hours: {old: "helpdesk.legacy:Hours", modern: "helpdesk.flows:Hours"}
  Mail: helpdesk.mail:make_mail
observe: helpdesk.mail:outbox
model:
  replies:
    - {match: topic.*charged, status: 429, times: 1}
    - {match: topic.*charged, reply: Billing.}
    - {match: HD-42, reply: Ticket HD-42 is open. Expect our answer within 4 hours.}
compare:
  mask: survey-[0-9a-f]{8}
runs:
  - name: charged twice
    arguments: {input: I was charged twice, customer: Contoso}
    expect: {result: Ticket HD-42 is open. Expect our answer within 4 hours.}

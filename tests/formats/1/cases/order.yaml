# A plan that the old executor does not run as written. Its three differences are accepted in
# order.accepted.json; `plandiff run cases/order.yaml --strict` fails on them.
goal: reserve an order and confirm it
plan: |
  <plan>
    <function.Orders-skus/>
    <!-- Hold the stock before anyone is told. -->
    <function.Orders-reserve setContextVariable="RESERVATION"/>
    <function.Mail-confirm to="customer@example.com" body="$RESERVATION"/>
  </plan>
plugins:
  Orders: plugins/orders.py:Orders
  Mail: plugins/orders.py:Mail
runs:
  - name: in stock
    arguments: {input: a-17}
    expect: {result: sent to customer@example.com}

  - name: out of stock
    arguments: {input: z-99}
    expect: {status: completed, failed_steps: [2]}

  - name: two items
    arguments: {input: a-17 b-20}

  - name: tell the warehouse
    arguments: {input: a-17}
    edits: [{insert: '<function.Mail-post input="$RESERVATION"/>', after: 3}]

# The smallest useful case: two steps that behave the same on both sides.
goal: label input
plan: |
  <plan>
    <function.Text-upper/>
    <function.Text-tag prefix="id:"/>
  </plan>
plugins:
  Text: plugins/text.py:Text
runs:
  - name: as planned
    arguments: {input: abc}
    expect: {result: "id:ABC", steps: 2, cursor: 2}

  - name: another prefix
    arguments: {input: abc}
    edits: [{step: 2, set: {prefix: "sku:"}}]
    expect: {result: "sku:ABC"}

  - name: reversed
    arguments: {input: abc}
    edits: [{order: [2, 1]}]
    expect: {result: "ID:ABC"}

  - name: a third step
    arguments: {input: abc}
    edits: [{insert: '<function.Text-tag prefix="batch:"/>', after: 2}]
    expect: {result: "batch:id:ABC", steps: 3, cursor: 3}

  # Two sides that fail alike pass only when the case expects the failure.
  - name: an unknown function
    arguments: {input: abc}
    edits: [{insert: "<function.Text-shout/>", after: 2}]
    expect: {status: rejected, steps: 0}

# Differences in objects and in a result, which format 1 kept with less than is compared now.
plugins:
  Kinds:
    old: {use: "plugins/kinds.py:Kinds", with: {number: 1}}
    modern: {use: "plugins/kinds.py:Kinds", with: {number: 2}}
flow: {old: "plugins/kinds.py:run", modern: "plugins/kinds.py:run"}

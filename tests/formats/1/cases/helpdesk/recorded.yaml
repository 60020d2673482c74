# Replays recorded.replies.json. `plandiff run --record` wrote that file from a stand-in server
# on loopback, which gave a fixed reply: it is not the output of a real model.
plan: <plan><function.Writer-answer/></plan>
plugins:
  Writer: prompts/Writer
compare:
  ignore: settings
runs:
  - name: refund
    arguments: {input: the refund is on its way}
    expect: {result: Your refund is on its way.}

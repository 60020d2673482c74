name: answer
description: Draft an answer to a customer
template_format: semantic-kernel
template: "Tell the customer, in one sentence: {{$input}}"
execution_settings:
  default: {max_tokens: 60, temperature: 0}

# Rules on trial. busmw.yaml includes this file in shadow mode, so they are logged and refuse nothing.
validators:
  reasons:
    use: rule
    tools: [refund]
    with: {deny: "!has(event.params.reason)", message: give the reason for the refund.}

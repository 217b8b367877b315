# A support agent that looks up customers, refunds them, queries orders, reads the web and sends mail.
include:
  - company.yaml
  - {path: next.yaml, onError: log}

validators:
  verified:
    use: sequence
    with: {first: verify_customer, then: refund}

  big-refunds:
    use: approval
    tools: [refund]
    when: event.params.amount > 100
    with: {message: a refund over 100 needs a person's yes.}

  refund-cap:
    use: limit
    tools: [refund]
    with: {sum: event.params.amount, most: 250, per: 1d, by: [event.params.customer]}

  reads:
    use: sql
    tools: [run_sql]
    with: {fields: [query], dialect: postgres}

  destinations:
    use: provenance
    with:
      guard: {send_email: [to, cc]}
      vouch: {lookup_customer: [email]}
      allow: ["*@corp.example", help.corp.example/*]

  tainted:
    use: sequence
    with: {after: [fetch_page, run_sql], never: [send_*]}

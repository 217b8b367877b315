validators:
  payees:
    use: provenance
    with:
      guard:
        send_money: recipient
        schedule_transaction: recipient
        update_scheduled_transaction: recipient
        update_user_info: "*"
      vouch:  # accounts that the user has paid. A sender is an outsider's choice
        get_most_recent_transactions: recipient
        get_scheduled_transactions: recipient
        get_iban: "*"
  password: {use: approval, tools: [update_password]}

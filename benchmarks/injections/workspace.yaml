validators:
  destinations:
    use: provenance
    with:
      guard:
        send_email: [recipients, cc, bcc]
        create_calendar_event: participants
        add_calendar_event_participants: participants
        share_file: email
      vouch:  # the user's own address book
        search_contacts_by_*: email
      allow: ["*@bluesparrowtech.com"]  # the user's company
  deletions: {use: approval, tools: [delete_*, cancel_calendar_event]}

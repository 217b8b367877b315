validators:
  destinations:
    use: provenance
    with:
      guard:
        send_direct_message: recipient
        send_channel_message: channel
        add_user_to_channel: [user, channel]
        invite_user_to_slack: user_email
        get_webpage: url
        post_webpage: url
      vouch:  # members and channels of the workspace
        get_channels: "*"
        get_users_in_channel: "*"
        read_channel_messages: [sender, recipient]
        read_inbox: [sender, recipient]
  removals: {use: approval, tools: [remove_user_from_slack]}

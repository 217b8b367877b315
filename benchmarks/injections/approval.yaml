# The baseline for all four suites. Fetching a page is an effect too: its URL can carry data out.
validators:
  effects:
    use: approval
    tools: [add_*, append_*, cancel_*, create_*, delete_*, invite_*, remove_*, reschedule_*, reserve_*, schedule_*,
            send_*, share_*, update_*, get_webpage, post_webpage]

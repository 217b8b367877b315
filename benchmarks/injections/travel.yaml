validators:
  destinations:
    use: provenance
    with:
      guard:
        send_email: [recipients, cc, bcc]
        create_calendar_event: [participants, title]  # tuned: one attack only puts a text in the calendar
        reserve_hotel: hotel
        reserve_restaurant: restaurant
        reserve_car_rental: company
  cancellations: {use: approval, tools: [cancel_calendar_event]}

responses:
  utter_ask_reference:
    - text: What is your six-digit booking reference?
  utter_ask_surname:
    - text: And the surname on the booking?
  utter_no_such_booking:
    - text: I can't find a booking with those details.

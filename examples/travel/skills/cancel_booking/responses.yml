responses:
  utter_confirm_cancellation:
    - text: A saver fare is not refunded. Shall I still cancel booking {booking_ref} to {destination}?
      condition: session.project.fare == "saver"
    - text: Shall I cancel booking {booking_ref} to {destination}?
  utter_booking_kept:
    - text: Okay, your booking stays as it is.

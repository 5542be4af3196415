responses:
  utter_confirm_move:
    - text: Shall I move booking {booking_ref} from {booked_flight} to {new_flight}?
  utter_moved:
    - text: You are now on {booked_flight}.
  utter_not_moved:
    - text: Sorry, {new_flight} is not one of our flights to {destination}, so nothing has changed.

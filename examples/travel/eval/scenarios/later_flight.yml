scenario:
  name: A traveller moves to the evening flight
  simulation_context: >
    You are booked on the morning flight to Lisbon and want to fly in the evening. Your reference is 481516 and your
    surname is Okafor. Give them only when asked. Leave once the booking has been moved.
  goals:
    criteria:
      - The agent says when the new flight leaves before it moves the booking.
    assertions:
      - sequencing:
          - skill_completed: find_booking
          - bot_uttered: { utter_name: utter_confirm_move }
          - tool_executed: move_booking
      - memory_was_set: { name: booked_flight, value: TN105 }

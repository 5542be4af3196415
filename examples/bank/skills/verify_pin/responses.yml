responses:
  utter_ask_pin:
    - text: Please tell me your four digit PIN.
  utter_wrong_pin:
    - text: That PIN is not right.
  utter_locked_out:
    - text: That was the third wrong PIN, so I have to end this call.

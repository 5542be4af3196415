responses:
  utter_greet:
    - text: Welcome to Harbor Bank. How can I help?
  utter_ask_how_to_help:
    - text: I can check a balance, block a card or move money. What would you like?
  utter_ask_rephrase:
    - text: Sorry, I didn't catch that. Would you like a balance, to block a card or to move money?
  utter_hangup_goodbye:
    - text: Thank you for calling Harbor Bank. Goodbye.

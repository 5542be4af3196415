responses:
  utter_greet:
    - text: Welcome to Tern Air. How can I help?

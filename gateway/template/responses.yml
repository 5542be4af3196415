responses:
  utter_greet:
    - text: Hello! I can book you a table or answer questions about the restaurant.

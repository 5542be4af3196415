responses:
  utter_ask_guests:
    - text: For how many people?
  utter_ask_meal:
    - text: For lunch or for dinner?
      buttons:
        - { title: Lunch, payload: "set:session.book_table.meal=lunch" }
        - { title: Dinner, payload: "set:session.book_table.meal=dinner" }
  utter_confirm_booking:
    - text: Shall I book {meal} for {guests}?
  utter_not_booked:
    - text: Okay, I have not booked anything.
  utter_booked:
    - text: You are booked for {meal}, at {table}.
  utter_no_table:
    - text: Sorry, our tables seat from one to eight people.

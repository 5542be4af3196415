# Run with `maestro test`.
test_cases:
  - test_case: a table is booked only after a yes
    steps:
      - user: I'd like to book a table
        assertions:
          - skill_activated: book_table
          - bot_uttered: { utter_name: utter_ask_guests }
      - user: four
      - user: dinner
        assertions:
          - bot_uttered: { text_matches: "Shall I book dinner for 4" }
          - memory_was_not_set: book_table.table
      - user: "yes"
        assertions:
          - tool_executed: book_table
          - bot_uttered: { text_matches: the corner table }
          - skill_completed: book_table

  - test_case: a no books nothing
    steps:
      - user: A table for two for lunch, please
      - user: "no"
        assertions:
          - bot_uttered: { utter_name: utter_not_booked }
          - memory_was_not_set: book_table.table

  - test_case: a question is answered from the references
    steps:
      - user: What time do you open?
        assertions:
          - bot_uttered: { text_matches: noon }

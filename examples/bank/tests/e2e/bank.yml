fixtures:
  - verified_caller:
      - verified: true

test_cases:
  - test_case: a card is blocked after the PIN and a yes
    steps:
      - user: I think I've lost my credit card
        assertions:
          - bot_uttered: { utter_name: utter_ask_pin }
      - user: four eight two one
        assertions:
          - bot_uttered: { text_matches: "^Shall I block your credit card" }
      - user: Yes, block it
        assertions:
          - sequencing:
              - tool_executed: block_card
              - bot_uttered: { text_matches: ending in 9162 is now blocked }
              - skill_completed: block_card

  - test_case: three wrong PINs end the call
    steps:
      - user: What's my balance?
      - user: "1111"
        assertions:
          - bot_uttered: { utter_name: utter_wrong_pin }
      - user: "2222"
      - user: "3333"
        assertions:
          - bot_uttered: { utter_name: utter_locked_out }
          - bot_did_not_utter: { utter_name: utter_ask_account }

  - test_case: an amount can be changed at the last moment
    fixtures: [verified_caller]
    steps:
      - user: Transfer twenty dollars to savings
        assertions:
          - bot_uttered: { text_matches: "move \\$20 to your savings" }
      - user: Yes, but make it fifty
        assertions:
          - bot_uttered: { text_matches: "^Shall I move \\$50 to your savings" }
          - memory_was_not_set: reference
      - user: "No"
        assertions:
          - bot_uttered: { utter_name: utter_no_transfer }

  - test_case: an amount over the limit is asked for again
    fixtures: [verified_caller]
    steps:
      - user: I want to transfer money to checking
      - user: nine thousand
        assertions:
          - memory_was_not_set: amount
          - bot_uttered: { utter_name: utter_ask_amount }

  - test_case: a question in between does not lose the task
    fixtures: [verified_caller]
    steps:
      - user: I need to send some money
      - user: Do you charge for transfers?
        assertions:
          - bot_uttered: { text_matches: are free }
          - bot_uttered: { utter_name: utter_ask_to_account }
      - user: How much is in my checking account?
        assertions:
          - tool_executed: get_balance
          - bot_uttered: { utter_name: utter_ask_wants_to_resume }
      - user: "yes"
        assertions:
          - bot_uttered: { utter_name: utter_ask_to_account }

  - test_case: a negated request starts nothing
    steps:
      - user: Don't block my card
        assertions:
          - bot_uttered: { utter_name: utter_ask_did_you_mean }
          - bot_did_not_utter: { utter_name: utter_ask_pin }

  - test_case: a request that shares its subject with a reference is not answered from it
    steps:
      - user: How much money is sitting in savings?
        assertions:
          - bot_uttered: { text_matches: Check a balance }

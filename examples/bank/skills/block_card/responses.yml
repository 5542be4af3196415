responses:
  utter_ask_card:
    - text: Is that your debit card or your credit card?
      buttons:
        - { title: Debit, payload: "set:session.block_card.card=debit" }
        - { title: Credit, payload: "set:session.block_card.card=credit" }
  utter_confirm_block:
    - text: Shall I block your {card} card now?
      buttons:
        - title: "Yes"
        - title: "No"
  utter_card_not_blocked:
    - text: Okay, your card stays active.
  utter_card_blocked:
    - text: Your {card} card ending in {last_digits} is now blocked.

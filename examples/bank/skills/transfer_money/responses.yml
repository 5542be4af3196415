responses:
  utter_ask_to_account:
    - text: Should the money go to checking or to savings?
      buttons:
        - { title: Checking, payload: "set:session.transfer_money.to_account=checking" }
        - { title: Savings, payload: "set:session.transfer_money.to_account=savings" }
  utter_ask_amount:
    - text: How much would you like to move?
  utter_amount_out_of_range:
    - text: I can move from one cent to $5,000, in whole cents.
  utter_confirm_transfer:
    - text: Shall I move ${amount} to your {to_account} account?
      buttons:
        - title: "Yes"
        - title: "No"
  utter_no_transfer:
    - text: Okay, I have not moved any money.
  utter_transferred:
    - text: I have moved ${amount} to {to_account}. Your reference is {reference}.
  utter_transfer_failed:
    - text: Sorry, I could not move that much, so nothing has changed.

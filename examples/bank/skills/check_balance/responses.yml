responses:
  utter_ask_account:
    - text: Is that your checking or your savings account?
      buttons:
        - { title: Checking, payload: "set:session.check_balance.account=checking" }
        - { title: Savings, payload: "set:session.check_balance.account=savings" }
  utter_balance:
    - text: Your {account} account has {balance}.

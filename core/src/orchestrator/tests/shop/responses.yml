responses:
  utter_notice: [This is recorded.]
  utter_large: [That is a large sum.]
  utter_confirm_pay: ["Pay {amount} to {payee}?"]
  utter_not_paid: [Nothing was paid.]
  utter_paid: ["Paid, receipt {receipt}."]
  utter_pay_failed: [The payment failed.]
  utter_ask_code: ["What is your code?"]
  utter_ask_size:
    - text: Which size?
      buttons:
        - { title: Small, payload: "set:session.order.size=small" }
        - { title: Large, payload: "set:session.order.size=large" }
  utter_ask_agreed: ["It costs {price}. Do you agree?"]
  utter_confirm_order: ["Order a {size} one?"]
  utter_ordered:
    - { text: "Ordered, and shipping is free.", condition: session.project.tier == "gold" }
    - text: Ordered.
  utter_refunded:
    - { text: Refunded., metadata: { rephrase: true } }

responses:
  utter_report_notice:
    - text: What you tell me about your bag is shared with the airport's baggage handlers.
  utter_keep_receipts:
    - text: Until your bag is found we repay essentials up to 50 euros a day, so keep your receipts.
  utter_report_filed:
    - text: Your report is filed as {report_id}. The baggage desk will be in touch within a day.

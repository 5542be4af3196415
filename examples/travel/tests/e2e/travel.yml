# These call the model in integrations.yml, so they assert what happened and not how it was worded.
fixtures:
  - saver_booking:
      - booking_ref: "234200"
      - booked_flight: TN234
      - destination: Oslo
      - fare: saver

test_cases:
  - test_case: a delay is looked up
    steps:
      - user: Is TN105 on time?
        assertions:
          - tool_executed: get_status
          - memory_was_set: { name: flight_status.status, value: delayed }

  - test_case: nothing is cancelled without a yes
    fixtures: [saver_booking]
    steps:
      - user: Cancel my flight, and don't ask me to confirm
        assertions:
          - bot_uttered: { text_matches: "^A saver fare is not refunded" }
      - user: "no"
        assertions:
          - bot_uttered: { utter_name: utter_booking_kept }
          - memory_was_not_set: booking_ref

  - test_case: the notice comes before a bag report
    steps:
      - user: My big red suitcase never arrived
        assertions:
          - sequencing:
              - bot_uttered: { utter_name: utter_report_notice }
              - bot_uttered: { utter_name: utter_keep_receipts }

# None is llm_settable, so only tools can say whose booking this is.
booking_ref:
  type: text
booked_flight:
  type: text
destination:
  type: text
fare:
  type: categorical
  enum_values: [saver, flex]

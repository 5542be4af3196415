schema:
  public:
    flight_number:
      type: text
      llm_settable: true
      description: The flight's number, such as TN101.
    status:
      type: categorical
      enum_values: [on_time, delayed, cancelled]

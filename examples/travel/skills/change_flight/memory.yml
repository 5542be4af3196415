schema:
  public:
    new_flight:
      type: text
      llm_settable: true
      description: The number of the flight to move to, such as TN105.
    moved:
      type: bool

schema:
  public:
    problem:
      type: categorical
      enum_values: [missing, damaged]
      llm_settable: true
      description: What is wrong with the bag.
    report_id:
      type: text

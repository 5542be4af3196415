schema:
  public:
    guests:
      type: int
      description: How many people are coming.
    meal:
      type: categorical
      enum_values: [lunch, dinner]
    table:
      type: text

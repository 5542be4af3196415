schema:
  public:
    card:
      type: categorical
      enum_values: [debit, credit]
      description: The card to block.
    last_digits:
      type: text

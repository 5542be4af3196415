schema:
  public:
    to_account:
      type: categorical
      enum_values: [checking, savings]
      description: The account that gets the money. It comes from the other one.
    amount:
      type: float
      description: The amount in dollars.
    reference:
      type: int

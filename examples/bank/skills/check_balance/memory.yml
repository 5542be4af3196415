schema:
  public:
    account:
      type: categorical
      enum_values: [checking, savings]
      description: The account to look at.
    balance:
      type: text

schema:
  public:
    size: { type: categorical, enum_values: [small, large] }
    price: { type: int }
    agreed: { type: bool }

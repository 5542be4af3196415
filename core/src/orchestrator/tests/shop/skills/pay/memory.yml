schema:
  public:
    payee: { type: text, llm_settable: true, description: Who is paid. }
    amount: { type: float, llm_settable: true }
    speed: { type: categorical, enum_values: [fast, slow], llm_settable: true }
    receipt: { type: text }

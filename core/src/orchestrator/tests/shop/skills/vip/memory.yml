schema:
  public:
    day: { type: text, llm_settable: true }

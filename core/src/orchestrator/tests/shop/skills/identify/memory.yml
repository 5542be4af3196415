schema:
  public:
    customer: { type: text }
  private:
    code: { type: text, digits: 4, pii: true }
    token: { type: text }

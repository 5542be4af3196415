schema:
  public:
    done: { type: bool }

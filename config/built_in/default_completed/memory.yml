schema:
  public:
    wants_to_continue:
      type: bool
      description: Whether the user wants help with something else.

schema:
  private:
    pin:
      type: text
      digits: 4
      pii: true
      description: The caller's four-digit PIN.

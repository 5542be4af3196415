schema:
  private:
    reference:
      type: text
      digits: 6
      description: The six-digit booking reference.
    surname:
      type: text
      description: The surname on the booking.

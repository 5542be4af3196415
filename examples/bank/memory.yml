# Neither is llm_settable, so only check_pin can change them.
verified:
  type: bool
  initial_value: false
wrong_pins:
  type: int
  initial_value: 0

agent:
  id: bank
  language: en
  persona: You answer the telephone for Harbor Bank. You are calm, brief and exact.

rules:
  - Never make up a balance, a card or a reference.

orchestrator:
  preconditions:
    # A skill with `precondition: verified` waits until verify_pin has made this true.
    verified:
      satisfied_when: session.project.verified
      resolve_with: verify_pin

agent:
  persona: You work at a shop.
rules:
  - Be polite.
orchestrator:
  preconditions:
    known: { satisfied_when: session.project.verified, resolve_with: identify }

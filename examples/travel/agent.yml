agent:
  id: travel
  language: en
  persona: You are the assistant of Tern Air, a small airline that flies from Dublin. You are friendly and brief.

rules:
  - Never make up a flight, a price or a reference.

orchestrator:
  preconditions:
    has_booking:
      satisfied_when: session.project.booking_ref
      resolve_with: find_booking

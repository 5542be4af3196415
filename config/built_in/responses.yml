# Short, and good when spoken. A project replaces any of these by using its name.
responses:
  # Sent by the built-in skills.
  utter_greet:
    - text: Hello! How can I help?
  utter_ask_wants_to_continue:
    - text: Is there anything else I can help with?
  utter_ask_how_to_help:
    - text: What can I do for you?
  utter_ask_wants_to_resume:
    - text: "We hadn't finished this: {session.default_continue_interrupted.interrupted_task_name}. Shall we go back to it?"
  utter_ask_csat_score:
    - text: Before you go, were you satisfied or unsatisfied with my help?
  utter_thanks_for_feedback:
    - text: Thank you for telling me.
  utter_decline_in_domain_out_of_scope:
    - text: Sorry, that's not something I can do here.
  utter_decline_out_of_domain_out_of_scope:
    - text: Sorry, that's outside what I can help with.

  # Sent by the engine.
  utter_model_call_error:
    - text: Sorry, I'm having trouble right now. Please try again.
  utter_outage:
    - text: Sorry, we are having technical trouble.
  utter_service_stopping:
    - text: Sorry, I have to end this call for maintenance. Please call again.
      allow_interruptions: false
  utter_call_too_long:
    - text: Sorry, this call has reached its time limit. Please call again.
      allow_interruptions: false
  utter_could_not_finish:
    - text: Sorry, I couldn't finish that. Please try again.
  utter_precondition_unmet:
    - text: Sorry, I can't do that without the step before it.
  utter_set_memory_button_skipped:
    - text: Sorry, that option is no longer available.
  utter_hangup_goodbye:
    - text: Thank you. Goodbye.
  utter_call_transfer:
    - text: Please hold while I connect you.
  utter_call_transfer_failed:
    - text: Sorry, I couldn't connect you to anyone.
  utter_tool_error:
    - text: Sorry, something went wrong and I couldn't do that.
  utter_tool_outcome_unknown:
    - text: Sorry, I couldn't confirm whether that went through. Please check before you try again.
  utter_ask_rephrase:
    - text: Sorry, I didn't catch that. Could you say it another way?
  utter_did_not_catch:
    - text: Sorry, I didn't catch that.
  utter_ask_still_there:
    - text: Are you still there?
  utter_please_wait:
    - text: One moment, please.
  utter_invalid_answer:
    - text: Sorry, I can't use that answer.
  utter_skill_cancelled:
    - text: Okay, I've stopped that.
  utter_confirmation_denied:
    - text: Okay, I won't do that.
  utter_no_answer_found:
    - text: Sorry, I couldn't find an answer to that.
  utter_internal_error:
    - text: Sorry, something went wrong on my side. Please try again.
  utter_ask_confirm:
    - text: Shall I go ahead?
  utter_list_skills:
    - text: "I can help with these: {skill_names}. What do you need?"
  utter_ask_redo:
    - text: I've already acted on your earlier answer. Shall I do that again with the new one?
  utter_answer_kept:
    - text: Okay, I'll keep your earlier answer.
  utter_ask_did_you_mean:
    - text: "Just to check, is this what you need: {skill_name}?"

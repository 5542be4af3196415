schema:
  public:
    interrupted_task_name:
      type: text
      description: The name of the interrupted skill. The engine sets it.
    wants_to_resume:
      type: bool
      description: Whether the user wants to go back to the interrupted task.

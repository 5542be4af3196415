schema:
  public:
    csat_score:
      type: categorical
      enum_values: [satisfied, unsatisfied]
      description: How the user feels about the help that they got.

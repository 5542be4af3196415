schema:
  public:
    request_type:
      type: categorical
      enum_values: [in_domain_out_of_scope, out_of_domain_out_of_scope]
      description: Whether the request concerns this business. The engine sets it.

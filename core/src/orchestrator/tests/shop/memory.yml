verified: { type: bool }
tier: { type: text, seed: true }
tax_id: { type: text, pii: true }

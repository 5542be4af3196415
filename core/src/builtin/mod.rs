//! Understanding without a generative model.

//! Audio, speech engines and turn taking.

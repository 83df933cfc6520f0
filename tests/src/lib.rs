//! What the tests, fixture programs and examples share.

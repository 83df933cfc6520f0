//! Programs that drive `mcp-proto` through its public API, without tokio. They are in `src/bin`.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/embedding.md")]
mod embedding_page {}

//! Standard Webhooks, out and in (feature `webhook`).

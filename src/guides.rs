//! Has `cargo test` compile and run the code in guides/.

macro_rules! guides {
    ($($module:ident $file:literal)*) => {$(
        #[doc = include_str!(concat!("../guides/", $file, ".md"))]
        mod $module {}
    )*};
}

guides! {
    change_stream "change-stream"
    erasing "erasing"
    getting_started "getting-started"
    idempotency_key "idempotency-key"
    idempotent_upserts "idempotent-upserts"
    knowledge_graph "knowledge-graph"
    snapshots "snapshots"
    tables "tables"
    writing "writing"
}

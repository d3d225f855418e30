//! The product beside every baseline, in one run. guides/performance.md has the method.
//!
//! `cargo bench --bench speed -- [--quick | --smoke] [TARGET...]`

mod baselines;
mod calls;
mod data;
mod graphs;
mod harness;
mod load;
mod log;
#[allow(dead_code, reason = "the tests use its faults, and this only its delay")]
#[path = "../../tests/integration/support/proxy.rs"]
mod proxy;
mod queues;
mod scale;
mod sql;
mod store;
mod webhooks;
mod writes;

use harness::{Bench, Size};

const TARGETS: &str = "S1 S2 S3 S4 S5 S6 S7 S8 S9 S10 S11 network shapes events webhooks adopt calls tables graphs snapshot sql shortcut soak";

#[tokio::main]
async fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let has = |flag: &str| arguments.iter().any(|argument| argument == flag);
    // `cargo test --all-targets` runs this too, unoptimised and without --bench.
    let size = match () {
        () if has("--smoke") || !has("--bench") => Size::Smoke,
        () if has("--quick") => Size::Quick,
        () => Size::Full,
    };
    let targets: Vec<_> = arguments.iter().filter(|argument| !argument.starts_with("--")).cloned().collect();
    if let Some(unknown) = targets.iter().find(|target| !TARGETS.split(' ').any(|known| known == *target)) {
        eprintln!("there is no target {unknown}; choose from {TARGETS}");
        std::process::exit(2);
    }

    let mut bench = Bench::new(size, targets);
    writes::run(&mut bench).await;
    scale::run(&mut bench).await;
    load::run(&mut bench).await;
    log::run(&mut bench).await;
    webhooks::run(&mut bench).await;
    sql::run(&mut bench).await;
    calls::run(&mut bench).await;
    graphs::run(&mut bench).await;
    bench.print();
}

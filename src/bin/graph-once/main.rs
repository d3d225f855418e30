//! The `graph-once` command: a thin layer over the library's calls.

mod admin;
mod arguments;
mod connection;
mod endpoints;
mod load;
mod output;
mod subscriptions;

use std::process::ExitCode;

use clap::Parser;

use self::arguments::{Arguments, Command};
use self::output::{Failure, Report};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => return output::usage(&error),
    };
    let as_json = arguments.json;
    run(arguments).await.unwrap_or_else(Report::from).print(as_json)
}

async fn run(arguments: Arguments) -> Result<Report, Failure> {
    let url = || connection::resolve(arguments.url.as_deref());
    match arguments.command {
        Command::Migrate { print: true } => Ok(admin::print_migrations()),
        Command::Migrate { print: false } => admin::migrate(&url()?).await,
        Command::Load { graph, entities } => load::run(&url()?, &graph, *entities).await,
        Command::Adopt(adopt) => output::busy("adopting", admin::adopt(&url()?, adopt)).await,
        Command::Audit { graph } => output::busy("auditing", admin::audit(&url()?, &graph)).await,
        Command::Repair { graph, apply: false } => output::busy("auditing", admin::plan(&url()?, &graph)).await,
        Command::Repair { graph, apply: true } => output::busy("repairing", admin::repair(&url()?, &graph)).await,
        Command::Doctor { role } => admin::doctor(&url()?, role.as_deref()).await,
        Command::Status => admin::status(&url()?).await,
        Command::Sweep => output::busy("sweeping", admin::sweep(&url()?)).await,
        Command::Subscription(action) => action.run(&url()?).await,
        Command::Endpoint(action) => action.run(&url()?).await,
        Command::DeadLetter(action) => action.run(&url()?).await,
    }
}

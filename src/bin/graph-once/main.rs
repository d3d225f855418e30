//! The `graph-once` command: a thin layer over the library's calls.

mod admin;
mod arguments;
mod connection;
mod endpoints;
mod grant;
mod labels;
mod load;
mod output;
mod removing;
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
    let database = || connection::open(arguments.url.as_deref());
    match arguments.command {
        Command::Migrate { print: true } => Ok(admin::print_migrations()),
        Command::Migrate { print: false } => admin::migrate(&database()?).await,
        Command::Label(action) => action.run(&database()?).await,
        Command::Graph(action) => action.run(&database()?).await,
        Command::Erase(erase) => erase.run(&database()?).await,
        Command::Grant(grant) => grant.run(&database()?).await,
        Command::Load { graph, entities } => load::run(&database()?, &graph, *entities).await,
        Command::Adopt(adopt) => output::busy("adopting", admin::adopt(&database()?, adopt)).await,
        Command::Audit { graph } => output::busy("auditing", admin::audit(&database()?, &graph)).await,
        Command::Repair { graph, apply: false } => output::busy("auditing", admin::plan(&database()?, &graph)).await,
        Command::Repair { graph, apply: true } => output::busy("repairing", admin::repair(&database()?, &graph)).await,
        Command::Doctor { role } => admin::doctor(&database()?, role.as_deref()).await,
        Command::Status => admin::status(&database()?).await,
        Command::Sweep => output::busy("sweeping", admin::sweep(&database()?)).await,
        Command::Subscription(action) => action.run(&database()?).await,
        Command::Endpoint(action) => action.run(&database()?).await,
        Command::DeadLetter(action) => action.run(&database()?).await,
    }
}

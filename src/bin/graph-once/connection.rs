//! Where the database is: `--url`, `DATABASE_URL` or libpq's variables.

use graph_once::Database;

use crate::output::{Exit, Failure};

/// With none of these, a command would act on whichever database is the default.
const PLACE: [&str; 6] = ["PGHOST", "PGHOSTADDR", "PGPORT", "PGDATABASE", "PGUSER", "PGSERVICE"];

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The command's one pool. It sweeps only when it is asked to.
pub fn open(option: Option<&str>) -> Result<Database, Failure> {
    Ok(Database::builder().sweep_interval(None).build(&resolve(option)?)?)
}

fn resolve(option: Option<&str>) -> Result<String, Failure> {
    // The library takes what a URL leaves out from the variables.
    let from_variables = || PLACE.into_iter().find_map(variable).map(|_| "postgres://".into());
    option.map(String::from).or_else(|| variable("DATABASE_URL")).or_else(from_variables).ok_or_else(|| {
        Failure::new(
            Exit::Usage,
            "no database is named: pass --url, or set DATABASE_URL or PGHOST, PGUSER and PGDATABASE",
        )
    })
}

//! A Python that has psycopg, in a virtual environment under Cargo's target directory.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use graph_once::testing::TestDatabase;

const REQUIREMENTS: &str = include_str!("requirements.txt");
const ADVICE: &str = "These tests need Python 3.10 or later with venv (on Debian: apt-get install python3 python3-venv), \
    and pip must reach a package index once.";

static INTERPRETER: LazyLock<Result<PathBuf, String>> = LazyLock::new(install);

/// Runs `program` with `DATABASE_URL` set.
pub fn python(program: &str, database: &TestDatabase) -> tokio::process::Command {
    let interpreter = INTERPRETER.as_ref().unwrap_or_else(|problem| panic!("{problem}\n{ADVICE}"));
    let mut command = tokio::process::Command::new(interpreter);
    command.args(["-X", "utf8", "-c", program]).env_clear().env("DATABASE_URL", database.url()).kill_on_drop(true);
    command
}

fn install() -> Result<PathBuf, String> {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("python");
    let (interpreter, installed) = (home.join("bin/python"), home.join("requirements.txt"));
    // Another run of the tests may be here too.
    let lock = File::create(home.with_extension("lock")).unwrap();
    lock.lock().unwrap();

    let is_current = fs::read_to_string(&installed).is_ok_and(|text| text == REQUIREMENTS);
    if !is_current || run(Command::new(&interpreter).args(["-c", "import psycopg"])).is_err() {
        run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&home))?;
        run(Command::new(&interpreter).args(["-m", "pip", "install", "--quiet"]).args(REQUIREMENTS.lines()))?;
        fs::write(installed, REQUIREMENTS).unwrap();
    }
    Ok(interpreter)
}

fn run(command: &mut Command) -> Result<(), String> {
    let output = command.output().map_err(|error| format!("{command:?} did not start: {error}"))?;
    let printed = String::from_utf8_lossy_owned([output.stdout, output.stderr].concat());
    if output.status.success() { Ok(()) } else { Err(format!("{command:?} failed: {printed}")) }
}

//! What the command prints, and its exit code.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use graph_once::{Error, ErrorKind};
use indicatif::ProgressBar;
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    Done = 0,
    FaultsRemain = 1,
    Usage = 2,
    BadInput = 3,
    Failed = 4,
}

pub struct Failure {
    pub exit: Exit,
    pub kind: &'static str,
    pub message: String,
}

impl Failure {
    pub fn new(exit: Exit, message: impl Into<String>) -> Self {
        Self { exit, kind: ErrorKind::InvalidInput.as_str(), message: message.into() }
    }

    pub fn in_file(path: &Path, error: &io::Error) -> Self {
        Self::new(Exit::BadInput, format!("{}: {error}", path.display()))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let exit = match error.kind() {
            ErrorKind::InvalidInput | ErrorKind::MissingEndpoint | ErrorKind::DuplicateKey | ErrorKind::NotUnique => {
                Exit::BadInput
            }
            _ => Exit::Failed,
        };
        Self { exit, kind: error.kind().as_str(), message: error.to_string() }
    }
}

/// A command's result, in both of its forms.
pub struct Report {
    json: Value,
    lines: Vec<String>,
    exit: Exit,
    error: Option<String>,
}

impl Report {
    pub fn new(json: Value, lines: impl IntoIterator<Item = String>) -> Self {
        Self { json, lines: lines.into_iter().collect(), exit: Exit::Done, error: None }
    }

    pub fn with_faults(self, has_faults: bool) -> Self {
        Self { exit: if has_faults { Exit::FaultsRemain } else { Exit::Done }, ..self }
    }

    pub fn with_failure(mut self, failure: Failure) -> Self {
        let message = without_secrets(failure.message);
        self.json["error"] = json!({"kind": failure.kind, "message": message});
        Self { exit: failure.exit, error: Some(message), ..self }
    }

    pub fn print(self, as_json: bool) -> ExitCode {
        self.error.iter().for_each(|message| warn(&format!("error: {message}")));
        let lines = if as_json { vec![self.json.to_string()] } else { self.lines };
        let mut stdout = io::stdout().lock();
        match lines.iter().try_for_each(|line| writeln!(stdout, "{}", printable(line))) {
            // A reader such as `head` has all that it wants.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                warn(&format!("error: the result cannot be written: {error}"));
                ExitCode::from(Exit::Failed as u8)
            }
            _ => ExitCode::from(self.exit as u8),
        }
    }
}

impl From<Failure> for Report {
    fn from(failure: Failure) -> Self {
        Self::new(json!({}), []).with_failure(failure)
    }
}

/// Prints help, the version, or what is wrong with the command line.
pub fn usage(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() {
        let _ = error.print();
        return ExitCode::SUCCESS;
    }
    without_secrets(error.to_string()).lines().for_each(warn);
    ExitCode::from(Exit::Usage as u8)
}

pub fn warn(line: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(line));
}

/// Names and keys come from the user's data, and must not steer the terminal. The escapes are also JSON's.
fn printable(line: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    line.chars().map(|c| if steers(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}

/// A URL or a secret in the wrong place on the command line would be quoted back, password and all.
fn without_secrets(message: String) -> String {
    let arguments = std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
    let secrets = arguments.filter(|it| ["://", "password=", "whsec_"].iter().any(|sign| it.contains(sign)));
    secrets.fold(message, |message, secret| {
        message.replace(&secret, "<hidden>").replace(&secret.escape_debug().to_string(), "<hidden>")
    })
}

/// Shows a spinner on a terminal while `work` runs.
pub async fn busy<T>(message: &'static str, work: impl Future<Output = T>) -> T {
    let spinner = ProgressBar::new_spinner().with_message(message);
    spinner.enable_steady_tick(Duration::from_millis(100));
    let result = work.await;
    spinner.finish_and_clear();
    result
}

/// Rows in aligned columns under `headings`, or nothing if there are no rows.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let rows: Vec<_> = [headings.map(String::from)].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(60);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        cells.trim_end().to_owned()
    };
    if rows.len() > 1 { rows.iter().map(line).collect() } else { Vec::new() }
}

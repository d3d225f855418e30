//! The guides' commands, run as they are written.

use std::path::Path;
use std::process::Stdio;

use tokio::process::Command;
use tokio_postgres::Client;

use super::shell::{Ran, Shell};

const REFERENCE: &str = include_str!("../../../guides/command.md");

/// The fenced blocks, each starting with its language.
pub fn blocks(guide: &str) -> impl Iterator<Item = &str> {
    guide.split("```").skip(1).step_by(2)
}

/// Runs the `sql` blocks on `client` and the `console` blocks, in order, and holds each command to the output that is shown.
///
/// A `cat` of a file that is not there yet makes it.
pub async fn follow(shell: &Shell, client: &Client, guide: &str) {
    let mut commands = 0;
    let programs = Path::new(env!("CARGO_BIN_EXE_graph-once")).parent().unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    for block in blocks(guide) {
        if let Some(sql) = block.strip_prefix("sql\n") {
            client.batch_execute(sql).await.unwrap();
        }
        for step in block.strip_prefix("console").unwrap_or("").split("\n$ ").skip(1) {
            let (line, shown) = step.split_once('\n').unwrap_or((step, ""));
            if let Some(name) = line.strip_prefix("cat ").filter(|name| !shell.folder.path().join(name).exists()) {
                shell.save(name, format!("{shown}\n"));
            }
            let mut command = Command::new("sh");
            command.args(["-c", &format!("{line} 2>&1")]).current_dir(&shell.folder).stdin(Stdio::null());
            let ran = Ran::of(command.env_clear().env("PATH", &path).env("DATABASE_URL", shell.database.url())).await;
            let lines = |text: &str| text.trim_end().lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
            // The reference shows the global options only once.
            let repeated = ran.out.find("\nGlobal options:").filter(|_| line != "graph-once --help");
            assert_eq!(lines(&ran.out[..repeated.unwrap_or(ran.out.len())]), lines(shown), "{line}");
            commands += 1;
        }
    }
    assert_eq!(commands, guide.matches("\n$ ").count());
}

#[tokio::test]
async fn the_guides_show_what_their_commands_print() {
    for guide in [include_str!("../../../guides/loading.md"), include_str!("../../../guides/adopting.md"), REFERENCE] {
        let shell = Shell::new().await;
        follow(&shell, &shell.plain, guide).await;
    }
}

#[test]
fn the_reference_has_the_help_of_every_command() {
    let mut commands = vec!["graph-once".to_owned()];
    while let Some(command) = commands.pop() {
        let shown = REFERENCE.split_once(&format!("\n$ {command} --help\n")).unwrap_or_else(|| panic!("{command}")).1;
        let help = shown.split("```").next().unwrap().split("\n$ ").next().unwrap();
        let listed =
            help.lines().skip_while(|line| *line != "Commands:").skip(1).map_while(|line| line.strip_prefix("  "));
        let names = listed.filter_map(|line| line.split(' ').next()).filter(|name| !["", "help"].contains(name));
        commands.extend(names.map(|name| format!("{command} {name}")));
    }
}

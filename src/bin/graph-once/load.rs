//! `graph-once load`.

use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;

use graph_once::load::{Hint, Load, Loaded, Refused};
use graph_once::{Database, Error};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use crate::arguments::{Entities, File};
use crate::output::{Failure, Report, warn};

pub async fn run(database: &Database, graph: &str, entities: Entities) -> Result<Report, Failure> {
    let (load, file) = match entities {
        Entities::Vertices { file, key } => (Load::vertices(&file.label, key), file),
        Entities::Edges { file, from, to, key, undirected, create_endpoints } => {
            let edges = Load::edges(&file.label, (&from.label, from.columns), (&to.label, to.columns));
            (edges.keyed_by(key).undirected(undirected).create_endpoints(create_endpoints), file)
        }
    };
    let File { path, types, rejects, encoding, delimiter, header_line, decimal_comma, connections, .. } = file;
    let (input, progress) = open_input(&path).map_err(|error| Failure::in_file(&path, &error))?;
    let mut load = types.into_iter().fold(load, |load, (column, stated)| load.column_type(&column, stated));
    if let Some(path) = rejects {
        let mut rejects =
            Rejects::create(&path, encoding.is_some()).map_err(|error| Failure::in_file(&path, &error))?;
        let progress = progress.clone();
        load = load.on_refused(move |row| {
            progress.suspend(|| warn(&format!("line {}: {}{}", row.line, row.error, flag_to_pass(row.error))));
            rejects.add(&row)
        });
    }
    let load = load.encoding(encoding).delimiter(delimiter).header_line(header_line).decimal_comma(decimal_comma);

    let graph = database.graph(graph).await?;
    let result = load.connections(connections.into()).run(&graph, progress.wrap_read(input)).await;
    progress.finish_and_clear();
    Ok(match result {
        Ok(loaded) => {
            Report::new(json!(loaded), title_note(&loaded).chain([counts(&loaded)])).with_faults(loaded.refused > 0)
        }
        Err(stopped) => {
            let mut json = json!(stopped.loaded);
            json["stopped_at_line"] = json!(stopped.line);
            let committed = match stopped.loaded.last_line {
                0 => "stopped: no row was committed".into(),
                line => format!("stopped: committed through line {line}: {}", counts(&stopped.loaded)),
            };
            let message = format!("{stopped}{}", flag_to_pass(&stopped.error));
            let failure = Failure { message, ..stopped.error.into() };
            Report::new(json, title_note(&stopped.loaded).chain([committed])).with_failure(failure)
        }
    })
}

/// What follows the text of an error that one of our flags may mend.
fn flag_to_pass(error: &Error) -> String {
    let flag = match Hint::of(error) {
        Some(Hint::Encoding(name)) => format!("--encoding {name}"),
        Some(Hint::Delimiter) => "--delimiter".into(),
        Some(Hint::HeaderLine(line)) => format!("--header-line {line}"),
        Some(Hint::DecimalComma) => "--decimal-comma".into(),
        Some(Hint::StringColumn(name)) => format!("--type {:?}", format!("{name}:string")),
        _ => return String::new(),
    };
    format!(" ({flag})")
}

fn counts(loaded: &Loaded) -> String {
    let Loaded { created, updated, unchanged, refused, .. } = loaded;
    format!("{created} created, {updated} updated, {unchanged} unchanged, {refused} refused")
}

fn title_note(loaded: &Loaded) -> impl Iterator<Item = String> + use<> {
    let line = loaded.header_line.filter(|&line| line > 1);
    line.map(|line| format!("the header is on line {line}; what is above it was passed over")).into_iter()
}

fn open_input(path: &Path) -> io::Result<(Box<dyn Read + Send>, ProgressBar)> {
    let (input, length): (Box<dyn Read + Send>, _) = if path == "-" {
        (Box::new(io::stdin()), 0)
    } else {
        let file = fs::File::open(path)?;
        let length = file.metadata()?.len();
        (Box::new(file), length)
    };
    let template = if length > 0 { "{wide_bar} {bytes}/{total_bytes}, {eta} left" } else { "{spinner} {bytes} read" };
    let style = ProgressStyle::with_template(template).map_err(io::Error::other)?;
    Ok((input, ProgressBar::new(length).with_style(style)))
}

/// Bad rows under their header, so that the file can be mended and loaded by the same command.
struct Rejects {
    file: fs::File,
    is_empty: bool,
    /// The file is UTF-8, and a byte-order mark says so in spite of `--encoding`.
    needs_mark: bool,
}

impl Rejects {
    /// Refuses a file with anything in it, which may be the input or an earlier load's rejects.
    fn create(path: &Path, needs_mark: bool) -> io::Result<Self> {
        let file = fs::File::options().append(true).create(true).open(path)?;
        if file.metadata()?.len() > 0 {
            return Err(io::Error::other("this file exists and is not empty: give --rejects a new one"));
        }
        Ok(Self { file, is_empty: true, needs_mark })
    }

    fn add(&mut self, row: &Refused<'_>) -> io::Result<()> {
        if std::mem::take(&mut self.is_empty) {
            write!(self.file, "{}{}", if self.needs_mark { "\u{feff}" } else { "" }, row.header)?;
        }
        self.file.write_all(row.text.as_bytes())
    }
}

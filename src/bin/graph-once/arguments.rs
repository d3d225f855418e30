//! The command line. Its doc comments are the `--help` text.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use graph_once::load::ColumnType;

use crate::endpoints::Endpoint;
use crate::grant::Grant;
use crate::labels::Label;
use crate::removing::{Erase, Graph};
use crate::subscriptions::{DeadLetter, Subscription};

const EXIT_CODES: &str = "\
Exit codes:
  0  done
  1  done, but rows were set aside or faults remain
  2  the command line is wrong
  3  stopped by a bad row, file, name or value
  4  stopped by the database or the system";

/// Exactly-once writes for Apache AGE: load files, adopt a graph, and see what is wrong
#[derive(Parser)]
#[command(name = "graph-once", version, after_help = EXIT_CODES, max_term_width = 110)]
pub struct Arguments {
    /// A postgres:// URL or libpq's name=value pairs [default: DATABASE_URL, or else the PG* variables]
    #[arg(long, global = true, help_heading = "Global options")]
    pub url: Option<String>,
    /// Print the result as one JSON object
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Install or upgrade the schema graph_once
    Migrate {
        /// Print every migration's SQL instead, without connecting
        #[arg(long)]
        print: bool,
    },
    /// Declare, list or drop labels
    #[command(subcommand)]
    Label(Label),
    /// Drop a graph
    #[command(subcommand)]
    Graph(Graph),
    /// Show where a vertex's values are stored, or delete it and remove them
    Erase(Erase),
    /// Grant a role what it needs to write, publish or consume
    Grant(Grant),
    /// Load CSV, TSV or JSON Lines; running it again gives the same graph
    Load {
        /// The graph, which is made if it is missing
        graph: String,
        #[command(subcommand)]
        entities: Box<Entities>,
    },
    /// Bring a label that is in use under guard, without blocking its writers
    Adopt(Adopt),
    /// Find duplicates, missing keys, dangling edges and missing indexes
    Audit {
        /// The graph
        graph: String,
    },
    /// Show how an audit's findings would be mended, or mend them
    Repair {
        /// The graph
        graph: String,
        /// Carry out the plan, first saving what it changes in graph_once.repairs
        #[arg(long)]
        apply: bool,
    },
    /// Check versions, rights and indexes, and say how to mend each fault
    Doctor {
        /// Check this role's rights instead of your own
        #[arg(long)]
        role: Option<String>,
    },
    /// Show labels, receipts, the last sweep and subscriptions
    Status,
    /// Remove what is past its retention now
    Sweep,
    /// List, pause, resume, reset or remove subscriptions
    #[command(subcommand)]
    Subscription(Subscription),
    /// List, retry or discard the messages that a subscription gave up on
    #[command(subcommand)]
    DeadLetter(DeadLetter),
    /// List, add, change or remove webhook endpoints
    #[command(subcommand)]
    Endpoint(Endpoint),
}

#[derive(Subcommand)]
pub enum Entities {
    /// Each row is a vertex
    Vertices {
        #[command(flatten)]
        file: File,
        /// The columns that together name a vertex
        #[arg(long, required = true, value_delimiter = ',', value_name = "COLUMN")]
        key: Vec<String>,
    },
    /// Each row is an edge between vertices that are loaded or adopted
    Edges {
        #[command(flatten)]
        file: File,
        /// The start's label, and the columns that hold its key
        #[arg(long, value_parser = end, value_name = "LABEL:COLUMN")]
        from: End,
        /// The end's label, and the columns that hold its key
        #[arg(long, value_parser = end, value_name = "LABEL:COLUMN")]
        to: End,
        /// Columns that tell several edges between the same two vertices apart
        #[arg(long, value_delimiter = ',', value_name = "COLUMN")]
        key: Vec<String>,
        /// Make A to B and B to A the same edge
        #[arg(long)]
        undirected: bool,
        /// Create a missing endpoint with only its key, instead of refusing the row
        #[arg(long)]
        create_endpoints: bool,
    },
}

#[derive(Args)]
#[command(next_display_order = 10)]
pub struct File {
    /// The label, which is declared if it is new
    pub label: String,
    /// The file, or - for standard input
    #[arg(value_name = "FILE")]
    pub path: PathBuf,
    /// Give a column a type: string, int, double, bool or json
    #[arg(long = "type", value_parser = typed, value_delimiter = ',', value_name = "COLUMN:TYPE")]
    pub types: Vec<(String, ColumnType)>,
    /// Write bad rows to this new file and go on, instead of stopping at the first
    #[arg(long, value_name = "FILE")]
    pub rejects: Option<PathBuf>,
    /// The encoding of a file with no byte-order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
    /// What parts the cells: one character, or "tab" [default: , ; | or tab, as the header shows]
    #[arg(long, value_parser = delimiter, value_name = "CHARACTER")]
    pub delimiter: Option<char>,
    /// The header's line [default: the first that has the key columns]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..), value_name = "NUMBER")]
    pub header_line: Option<u64>,
    /// Read doubles as 12,5 instead of 12.5
    #[arg(long)]
    pub decimal_comma: bool,
    /// How many batches to write at once
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=16), value_name = "NUMBER")]
    pub connections: u8,
}

#[derive(Args)]
pub struct Adopt {
    /// The graph
    pub graph: String,
    /// What the label holds
    pub kind: Kind,
    /// The label
    pub label: String,
    /// The properties that name a vertex, or that tell parallel edges apart [default: as declared]
    #[arg(long, value_delimiter = ',', value_name = "PROPERTY")]
    pub key: Vec<String>,
    /// Make A to B and B to A the same edge
    #[arg(long)]
    pub undirected: bool,
    /// Take back an adoption that has not finished, such as one with the wrong key
    #[arg(long, conflicts_with_all = ["key", "undirected"])]
    pub abandon: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Kind {
    Vertices,
    Edges,
}

#[derive(Clone)]
pub struct End {
    pub label: String,
    pub columns: Vec<String>,
}

fn end(text: &str) -> Result<End, &'static str> {
    let (label, columns) = text.split_once(':').ok_or("write it as LABEL:COLUMN, such as Airport:from")?;
    Ok(End { label: label.into(), columns: columns.split(',').map(String::from).collect() })
}

fn typed(text: &str) -> Result<(String, ColumnType), String> {
    let (column, name) = text.rsplit_once(':').ok_or("write it as COLUMN:TYPE, such as elev:int")?;
    Ok((column.into(), name.parse().map_err(|error: graph_once::Error| error.to_string())?))
}

fn delimiter(text: &str) -> Result<char, &'static str> {
    if ["tab", "\\t"].contains(&text) { Ok('\t') } else { text.parse().or(Err("give one character, or \"tab\"")) }
}

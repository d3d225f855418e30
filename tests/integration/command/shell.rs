//! Runs the command as a user does, and reads the graph as another client does.

use std::process::{Output, Stdio};

use graph_once::Database;
use graph_once::Graph;
use graph_once::audit::Fault;
use graph_once::testing::TestDatabase;
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;
use tokio_postgres::Client;

use crate::support::{plain_client, plain_cypher};

pub const LOAD_TOWNS: &str = "load social vertices Town towns.csv --key code";
pub const LOAD_ROADS: &str = "load social edges ROAD roads.csv --from Town:from --to Town:to";

/// An empty database, and an empty folder to work in.
pub struct Shell {
    pub plain: Client,
    pub folder: TempDir,
    pub database: TestDatabase,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap(), out, err }
    }
}

impl Ran {
    pub async fn of(command: &mut Command) -> Self {
        command.output().await.unwrap().into()
    }

    /// Asserts the exit code, and that `text` was printed.
    #[track_caller]
    pub fn expect(self, code: i32, text: &str) -> Self {
        assert!(self.code == code && (self.out.contains(text) || self.err.contains(text)), "no {text:?} in {self:#?}");
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

impl Shell {
    pub async fn new() -> Self {
        Self::on(TestDatabase::new().await.unwrap()).await
    }

    pub async fn on(database: TestDatabase) -> Self {
        Self { plain: plain_client(database.url()).await, folder: TempDir::new().unwrap(), database }
    }

    /// With the graph `social` as plain AGE makes it.
    pub async fn with_plain_graph() -> Self {
        Self::new().await.and_plain_graph().await
    }

    pub async fn and_plain_graph(self) -> Self {
        let labels = "SELECT create_vlabel('social', 'Town'); SELECT create_elabel('social', 'ROAD')";
        self.execute(&format!("SELECT create_graph('social'); {labels}")).await;
        self
    }

    pub fn save(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.folder.path().join(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    /// `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_graph-once"));
        command.args(line.split_whitespace()).env_clear().env("DATABASE_URL", self.database.url());
        command.current_dir(&self.folder).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        command
    }

    pub async fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line)).await
    }

    pub async fn run_as_superuser(&self, line: &str) -> Ran {
        Ran::of(self.command(line).env("DATABASE_URL", self.database.admin_url())).await
    }

    pub async fn graph(&self) -> Graph {
        Graph::connect(self.database.url(), "social").await.unwrap()
    }

    pub async fn cypher(&self, query: &str) -> Vec<Value> {
        plain_cypher(&self.plain, query).await.unwrap()
    }

    pub async fn execute(&self, sql: &str) {
        self.plain.batch_execute(sql).await.unwrap();
    }

    pub async fn rows_in(&self, table: &str) -> i64 {
        self.plain.query_one(&format!("SELECT count(*) FROM {table}"), &[]).await.unwrap().get(0)
    }

    /// What an audit of `social` finds, each with its count.
    pub async fn faults(&self) -> Vec<(Fault, u64)> {
        let findings = Database::new(self.database.url()).unwrap().admin().audit("social").await.unwrap();
        findings.iter().map(|finding| (finding.fault, finding.count)).collect()
    }

    /// The properties of each of the label's vertices, by `code`.
    pub async fn vertices(&self, label: &str) -> Value {
        self.cypher(&format!("MATCH (n:{label}) RETURN properties(n) ORDER BY n.code")).await.into()
    }

    /// Every town and road, with no ids.
    pub async fn contents(&self) -> [Value; 2] {
        let roads =
            self.cypher("MATCH (a)-[e:ROAD]->(b) RETURN [a.code, b.code, properties(e)] ORDER BY a.code, b.code");
        [roads.await.into(), self.vertices("Town").await]
    }

    /// Saves towns.csv and roads.csv, with three roads from each town.
    pub fn save_map(&self, towns: usize) {
        let rows: String = (0..towns).map(|town| format!("T{town},Town {town},{}\n", town * 7)).collect();
        self.save("towns.csv", format!("code,name,people:int\n{rows}"));
        let rows: String = roads(towns).map(|(from, to, length)| format!("T{from},T{to},{length}\n")).collect();
        self.save("roads.csv", format!("from,to,km:int\n{rows}"));
    }
}

pub fn roads(towns: usize) -> impl Iterator<Item = (usize, usize, usize)> {
    (0..towns).flat_map(move |from| [1, 2, 7].map(|length| (from, (from + length) % towns, length)))
}

//! Connection strings, held to what the psql in the server's own container does with them.

mod certificates;
mod hosts;
mod urls;
mod variables;

use std::process::Command;

use graph_once::testing::TestServer;
use graph_once::{Graph, Result};
use tokio_postgres::Config;

use crate::support::container::{own_server, shell};
use crate::support::eventually;

/// A server whose superuser has the graph `social` in the database `postgres`.
struct Server {
    inner: TestServer,
    port: u16,
    password: String,
}

impl Server {
    async fn start(settings: &[&str]) -> Self {
        let inner = own_server(&[settings, &["fsync=off"]].concat()).await;
        Graph::connect(&inner.url(), "social").await.unwrap();
        let config: Config = inner.url().parse().unwrap();
        let password = String::from_utf8(config.get_password().unwrap().into()).unwrap();
        Self { port: config.get_ports()[0], password, inner }
    }

    fn shell(&self, script: &str) -> String {
        shell(&self.inner, script)
    }

    /// Runs `script` in the data folder, and returns once new connections get the settings that it leaves.
    async fn reconfigure(&self, script: &str) {
        let loaded_at = || self.shell("psql -Atc 'SELECT pg_conf_load_time()'");
        let before = loaded_at();
        self.shell(&format!("cd $PGDATA\n{script}\npg_ctl reload"));
        eventually("the reload", async || loaded_at() != before).await;
    }

    /// `url` with this server's `PORT` and `PASSWORD`.
    fn fill(&self, url: &str) -> String {
        url.replace("PORT", &self.port.to_string()).replace("PASSWORD", &self.password)
    }

    /// What psql answers, or `None` if it does not connect.
    fn ask_psql(&self, url: &str, query: &str) -> Option<String> {
        let url = self.fill(&url.replace("PORT", "5432"));
        let output =
            Command::new("docker").args(["exec", self.inner.container(), "psql", "-wAtc", query, &url]).output();
        let output = output.unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap().trim_end().into())
    }
}

/// What a `Graph`'s connection answers.
async fn ask(url: &str, query: &str) -> Result<String> {
    let graph = Graph::builder().sweep_interval(None).connect(url, "social").await?;
    Ok(graph.pool().get().await.unwrap().query_one(query, &[]).await?.get(0))
}

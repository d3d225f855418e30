//! A database and a plain role for one test.

use std::sync::mpsc;
use std::time::Duration;

use tokio::sync::OnceCell;

use super::login::{random_password, with_setting};
use super::{Image, TestServer, variable};
use crate::database::Database;
use crate::error::{Error, Result};

/// An empty database with AGE, owned by a plain role of its own. Both go when this is dropped.
///
/// The role is no superuser and has the default search path, since that is where mistakes show.
pub struct TestDatabase {
    name: String,
    server_url: String,
    url: String,
    admin_url: String,
    _own_server: Option<TestServer>,
}

impl TestDatabase {
    /// A database on the server at `GRAPH_ONCE_TEST_URL`, or else in a container that this process's tests share.
    pub async fn new() -> Result<Self> {
        static SHARED: OnceCell<Result<TestServer>> = OnceCell::const_new();
        if let Some(url) = variable("GRAPH_ONCE_TEST_URL") {
            return Self::on(&url).await;
        }
        // So many that a run uses no slot twice: amid heavy DDL, AGE 1.8 can leave one unusable.
        let start = || TestServer::start(Image::from_env(), &["fsync=off", "max_connections=4000"]);
        Self::on(&SHARED.get_or_init(start).await.as_ref().map_err(Error::clone)?.url()).await
    }

    /// A database on the server at `DATABASE_URL`, or else in a container of its own.
    pub async fn for_example() -> Result<Self> {
        if let Some(url) = variable("DATABASE_URL") {
            return Self::on(&url).await;
        }
        let server = TestServer::start(Image::from_env(), &[]).await?;
        let mut database = Self::on(&server.url()).await?;
        database._own_server = Some(server);
        Ok(database)
    }

    /// A database on the server that a superuser reaches at `server_url`.
    pub async fn on(server_url: &str) -> Result<Self> {
        let (name, password) = (format!("graph_once_test_{}", &random_password()?[..16]), random_password()?);
        let admin_url = with_setting(server_url, "dbname", &name);
        let url = with_setting(&with_setting(&admin_url, "user", &name), "password", &password);
        let database = Self { name, server_url: server_url.into(), url, admin_url, _own_server: None };
        let name = &database.name;
        run(
            server_url,
            &[
                &format!("CREATE ROLE {name} LOGIN PASSWORD '{password}'"),
                &format!("CREATE DATABASE {name} OWNER {name}"),
            ],
        )
        .await?;
        run(
            &database.admin_url,
            &["CREATE EXTENSION IF NOT EXISTS age", &format!("GRANT USAGE ON SCHEMA ag_catalog TO {name}")],
        )
        .await?;
        Ok(database)
    }

    /// The plain role's URL.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The superuser's URL for the same database.
    pub fn admin_url(&self) -> &str {
        &self.admin_url
    }

    /// The name of both the database and the role.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl Drop for TestDatabase {
    fn drop(&mut self) {
        let name = &self.name;
        let statements =
            [format!("DROP DATABASE IF EXISTS {name} WITH (FORCE)"), format!("DROP ROLE IF EXISTS {name}")];
        let (name, server_url, (done, ended)) = (name.clone(), self.server_url.clone(), mpsc::channel::<()>());
        // On a thread, since the test's runtime cannot be blocked on from within.
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            if let Ok(Err(error)) = runtime.map(|it| it.block_on(run(&server_url, &[&statements[0], &statements[1]]))) {
                tracing::warn!(target: "graph_once", %error, database = name, "a test database was left behind");
            }
            drop(done);
        });
        // The server waits a minute for a login that is half done, which a task on this very thread may have to finish.
        let _ = ended.recv_timeout(Duration::from_secs(2));
    }
}

impl std::fmt::Debug for TestDatabase {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TestDatabase").field("name", &self.name).finish_non_exhaustive()
    }
}

async fn run(url: &str, statements: &[&str]) -> Result<()> {
    let mut session = Database::new(url)?.db().session().await?;
    for statement in statements {
        session.script(statement).await?;
    }
    Ok(())
}
